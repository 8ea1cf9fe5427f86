"""The predictor beside the `ultralytics` package and Pillow: its answers, and its speed."""
