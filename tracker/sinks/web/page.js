const grid = document.querySelector("main");
const tiles = grid.children;
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const read = async (path) => (await fetch(path)).json();
// How many frames each source had given when its tile was last drawn.
let drawn = [];

function layOut(count) {
  if (tiles.length === count) return;
  const tile = document.querySelector("template").content;
  grid.replaceChildren(...Array.from({ length: count }, () => tile.cloneNode(true)));
  grid.style.setProperty("--columns", Math.ceil(Math.sqrt(count)));
  drawn = [];
}

function show(tile, texts) {
  tile.dataset.state = texts.state;
  for (const [name, text] of Object.entries(texts)) tile.querySelector(`.${name}`).textContent = text;
}

async function draw(index) {
  const picture = await createImageBitmap(await (await fetch(`frame.jpg?${index}`)).blob());
  const canvas = tiles[index].querySelector("canvas");
  [canvas.width, canvas.height] = [picture.width, picture.height];
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
}

// Runs `step` for as long as the page is open. A run that has ended may be started again.
async function repeat(step) {
  for (;;) {
    try {
      await step();
    } catch {
      for (const tile of tiles) show(tile, { state: "ended" });
      await pause(1000);
    }
  }
}

repeat(async () => {
  const counts = await read(`counts?${drawn.reduce((sum, count) => sum + count, 0)}`);
  layOut(counts.length);
  await Promise.all(counts.map((count, index) => count && count !== drawn[index] && draw(index)));
  drawn = counts;
  await new Promise(requestAnimationFrame); // a hidden tab asks for nothing
});

repeat(async () => {
  const statuses = await read("status");
  layOut(statuses.length);
  statuses.forEach(({ source, state, fps, latency_ms, dropped, tracks }, index) => {
    const latency = latency_ms === null ? "–" : `${latency_ms.toFixed(0)} ms`;
    show(tiles[index], { source, state, fps: fps.toFixed(1), latency, dropped, tracks });
  });
  await pause(400);
});
