"""The `posestream` command."""

import logging
import signal
import sys

import click
import cv2

from engines.errors import PosestreamError
from tracker.cli.batch import batch
from tracker.cli.bench import bench
from tracker.cli.engine_commands import compile_engines, doctor
from tracker.cli.track import demo, track
from tracker.cli.training_commands import evaluate, train
from tracker.urls import without_secrets

log = logging.getLogger("posestream")


@click.group(
    commands=[demo, track, batch, bench, compile_engines, doctor, train, evaluate],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(package_name="posestream", message="posestream %(version)s")
def posestream() -> None:
    """Multi-person pose tracking for cameras, streams, video and photos."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Whatever the user can fix ends in one line and a non-zero exit."""
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    cv2.setNumThreads(1)  # its helpers spin after every window, on the cores that the nets need
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that outputs are finished, as after Ctrl-C
    try:
        sys.exit(posestream.main(arguments, "posestream", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        log.error("error: %s", without_secrets(error.format_message()))
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    except PosestreamError as error:
        log.error("error: %s", error)
    except OSError as error:
        log.error("error: %s", f"{error.filename}: {error.strerror}" if error.filename else error)
    sys.exit(1)
