"""Video to JSON lines with MediaPipe Pose (full), as its users write it. Runs in an environment of its own."""

import json
import sys

import cv2
from mediapipe.python.solutions.pose import Pose


def main(path: str) -> None:
    video = cv2.VideoCapture(path)
    with Pose(model_complexity=1) as pose:
        while (frame := video.read()[1]) is not None:
            found = pose.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).pose_landmarks
            people = [[(point.x, point.y, point.visibility) for point in found.landmark]] if found else []
            print(json.dumps({"people": people}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
