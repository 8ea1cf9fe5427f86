/* Classifies the raw tensor on standard input with an 8-bit model, on a Coral if there is one.
 *
 *   cc examples/c/classify.c $(pkg-config --cflags --libs edgerun) -o classify
 *   tail -c 12288 examples/sample/input.npy | ./classify examples/sample/model.tflite
 */

#include <edgetpu_c.h>
#include <stdio.h>
#include <tensorflow/lite/c/c_api.h>

static bool classify(TfLiteInterpreter *interpreter) {
  if (TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return false;
  TfLiteTensor *input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  if (fread(TfLiteTensorData(input), TfLiteTensorByteSize(input), 1, stdin) != 1) {
    fprintf(stderr, "the model takes %zu bytes\n", TfLiteTensorByteSize(input));
    return false;
  }
  if (TfLiteInterpreterInvoke(interpreter) != kTfLiteOk) return false;

  const TfLiteTensor *output = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  const uint8_t *bytes = TfLiteTensorData(output);
  TfLiteQuantizationParams quantization = TfLiteTensorQuantizationParams(output);
  size_t best = 0;
  int highest = INT8_MIN;
  for (size_t class = 0; class < TfLiteTensorByteSize(output); class++) {
    int stored = TfLiteTensorType(output) == kTfLiteInt8 ? (int8_t)bytes[class] : bytes[class];
    if (stored > highest) best = class, highest = stored;
  }
  printf("class %zu at %.3f\n", best, quantization.scale * (highest - quantization.zero_point));
  return true;
}

int main(int count, char **arguments) {
  if (count != 2) return fprintf(stderr, "usage: classify MODEL < TENSOR\n"), 2;
  size_t sticks;
  edgetpu_free_devices(edgetpu_list_devices(&sticks));
  TfLiteDelegate *coral = sticks ? edgetpu_create_delegate(EDGETPU_APEX_USB, NULL, NULL, 0) : NULL;
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  if (coral) TfLiteInterpreterOptionsAddDelegate(options, coral);

  TfLiteModel *model = TfLiteModelCreateFromFile(arguments[1]);
  TfLiteInterpreter *interpreter = TfLiteInterpreterCreate(model, options);
  bool has_worked = interpreter && classify(interpreter);

  TfLiteInterpreterDelete(interpreter);
  TfLiteModelDelete(model);
  TfLiteInterpreterOptionsDelete(options);
  edgetpu_free_delegate(coral);
  return !has_worked;
}
