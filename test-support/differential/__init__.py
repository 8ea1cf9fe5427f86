"""Random .tflite models with LiteRT's answers, to compare edgerun with. See docs/testing.md."""
