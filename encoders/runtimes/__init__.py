"""Running a recipe's network: its numeric paths, their gate, OpenVINO and PyTorch."""
