/* api SAMPLE_FOLDER MODEL_WITH_SIGNATURES MODEL_WITH_VARIABLES: the interface, used rightly and wrongly. */

#include <edgetpu_c.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "check.h"

enum { PIXELS = 64 * 64 * 3, CLASSES = 8 };
static int8_t input[2][PIXELS], expected[CLASSES];
static atomic_bool has_stopped;

static const char *in_folder(const char *folder, const char *name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

static void read_end(const char *path, void *bytes, size_t length) {
  FILE *file = fopen(path, "rb");
  CHECK(file && fseek(file, -(long)length, SEEK_END) == 0 && fread(bytes, 1, length, file) == length && fclose(file) == 0);
}

static TfLiteInterpreter *load(const char *path) {
  TfLiteModel *model = TfLiteModelCreateFromFile(path);
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetErrorReporter(options, remember, said);
  CHECK(TfLiteInterpreterOptionsEnableCancellation(options, true) == kTfLiteOk);
  TfLiteInterpreterOptions *copy = TfLiteInterpreterOptionsCopy(options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteInterpreter *interpreter = TfLiteInterpreterCreate(model, copy);
  TfLiteInterpreterOptionsDelete(copy);
  TfLiteModelDelete(model);
  CHECK(interpreter && !TfLiteInterpreterCreate(model, NULL));
  return interpreter;
}

static void the_sample_gives_its_golden_alone_and_in_a_batch(const char *path) {
  TfLiteInterpreter *interpreter = load(path);
  TfLiteTensor *in = TfLiteInterpreterGetInputTensor(interpreter, 0);
  const TfLiteTensor *out = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  CHECK(TfLiteTensorType(in) == kTfLiteInt8 && !strcmp(TfLiteTypeGetName(in->type), "INT8") && TfLiteTensorNumDims(in) == 4);
  CHECK(TfLiteTensorQuantizationParams(out).scale == 1 / 256.0f && out->params.zero_point == -128);
  CHECK(TfLiteInterpreterGetTensor(interpreter, TfLiteInterpreterInputTensorIndices(interpreter)[0]) == in);
  CHECK(!TfLiteTensorData(in) && TfLiteTensorCopyFromBuffer(in, input, PIXELS) == kTfLiteError);
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteError && strstr(said, "allocated first"));

  for (int batch = 1; batch <= 2; batch++) {
    CHECK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){batch, 64, 64, 3}, 4) == kTfLiteOk);
    CHECK(TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk);
    const int8_t *scores = TfLiteTensorData(out);
    CHECK(TfLiteTensorDim(out, 0) == batch && out->dims->data[1] == CLASSES && out->bytes == (size_t)batch * CLASSES);
    CHECK(TfLiteTensorCopyFromBuffer(in, input, batch * PIXELS) == kTfLiteOk && TfLiteInterpreterInvoke(interpreter) == kTfLiteOk);
    CHECK(scores == out->data.int8 && in->name == TfLiteTensorName(in) && !memcmp(scores + (batch - 1) * CLASSES, expected, CLASSES));
  }
  CHECK(TfLiteTensorCopyToBuffer(out, input, 3) == kTfLiteError && strstr(said, "has 16 bytes"));
  CHECK(TfLiteTensorCopyToBuffer(out, NULL, 16) == kTfLiteError && TfLiteTensorDim(out, 2) == -1);
  CHECK(!TfLiteInterpreterGetInputTensor(interpreter, 1) && !TfLiteInterpreterGetTensor(interpreter, -1));
  CHECK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){-1}, 1) && TfLiteInterpreterResizeInputTensor(interpreter, 0, NULL, 4));
  CHECK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){1, 64, 64, 5}, 4) == kTfLiteOk);
  CHECK(TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk && TfLiteInterpreterInvoke(interpreter) == kTfLiteError);

  TfLiteInterpreterDelete(interpreter);
  TfLiteInterpreterDelete(interpreter);
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteError && TfLiteInterpreterGetInputTensorCount(interpreter) == -1);
  CHECK(!TfLiteTensorData(in) && TfLiteTensorCopyFromBuffer(in, input, PIXELS) == kTfLiteError);
}

static void *cancel_until_stopped(void *runner) {
  while (!has_stopped) CHECK(TfLiteSignatureRunnerCancel(runner) == kTfLiteOk && sched_yield() == 0);
  return NULL;
}

static void signatures_run_by_name_and_can_be_cancelled(const char *path) {
  TfLiteInterpreter *interpreter = load(path);
  CHECK(TfLiteInterpreterGetSignatureCount(interpreter) == 3 && !strcmp(TfLiteInterpreterGetSignatureKey(interpreter, 1), "add"));
  CHECK(!TfLiteInterpreterGetSignatureRunner(interpreter, "%s%n") && strstr(said, "%s%n"));
  TfLiteSignatureRunner *add = TfLiteInterpreterGetSignatureRunner(interpreter, "add");
  CHECK(TfLiteSignatureRunnerGetInputCount(add) == 2 && !strcmp(TfLiteSignatureRunnerGetInputName(add, 1), "y"));
  CHECK(!TfLiteSignatureRunnerResizeInputTensor(add, "y", (int[]){2}, 1) && !TfLiteSignatureRunnerAllocateTensors(add));
  TfLiteSignatureRunnerGetInputTensor(add, "x")->data.f[0] = 10;
  CHECK(!TfLiteTensorCopyFromBuffer(TfLiteSignatureRunnerGetInputTensor(add, "y"), (float[]){1, 2}, 8) && !TfLiteSignatureRunnerInvoke(add));
  CHECK(TfLiteSignatureRunnerGetOutputTensor(add, TfLiteSignatureRunnerGetOutputName(add, 0))->data.f[1] == 12);
  CHECK(!TfLiteSignatureRunnerGetInputTensor(add, "z") && !TfLiteSignatureRunnerGetInputTensor(add, NULL));

  TfLiteSignatureRunner *spin = TfLiteInterpreterGetSignatureRunner(interpreter, "spin");
  pthread_t canceller;
  CHECK(!TfLiteSignatureRunnerAllocateTensors(spin) && pthread_create(&canceller, NULL, cancel_until_stopped, spin) == 0);
  CHECK(TfLiteSignatureRunnerInvoke(spin) == kTfLiteCancelled);
  has_stopped = true;
  pthread_join(canceller, NULL);
  TfLiteSignatureRunnerDelete(spin);

  TfLiteInterpreterDelete(interpreter);
  CHECK(TfLiteSignatureRunnerInvoke(add) == kTfLiteError);
  TfLiteSignatureRunnerDelete(add);
}

/* Runs a signature of test-support/variables.tflite on `length` ones, and returns the first value of its output. */
static float run_on_ones(TfLiteInterpreter *interpreter, const char *key, int length) {
  TfLiteSignatureRunner *runner = TfLiteInterpreterGetSignatureRunner(interpreter, key);
  CHECK(!TfLiteSignatureRunnerResizeInputTensor(runner, "x", &length, 1) && !TfLiteSignatureRunnerAllocateTensors(runner));
  for (int index = 0; index < length; index++) TfLiteSignatureRunnerGetInputTensor(runner, "x")->data.f[index] = 1;
  CHECK(TfLiteSignatureRunnerInvoke(runner) == kTfLiteOk);
  float first = TfLiteSignatureRunnerGetOutputTensor(runner, "y")->data.f[0];
  TfLiteSignatureRunnerDelete(runner);
  return first;
}

static void a_tensor_that_keeps_its_shape_keeps_its_address(const char *path) {
  TfLiteInterpreter *interpreter = load(path);
  TfLiteSignatureRunner *add = TfLiteInterpreterGetSignatureRunner(interpreter, "add");
  CHECK(!TfLiteSignatureRunnerAllocateTensors(add));
  float *x = TfLiteSignatureRunnerGetInputTensor(add, "x")->data.f;
  /* More shapes than a session caches. */
  for (int length = 2; length < 14; length++) {
    *x = length;
    CHECK(!TfLiteSignatureRunnerResizeInputTensor(add, "y", &length, 1) && !TfLiteSignatureRunnerAllocateTensors(add));
    CHECK(x == TfLiteSignatureRunnerGetInputTensor(add, "x")->data.f && *x == length);
    *x = 10 * length;
    TfLiteSignatureRunnerGetInputTensor(add, "y")->data.f[length - 1] = 1;
    CHECK(!TfLiteSignatureRunnerInvoke(add));
    CHECK(TfLiteSignatureRunnerGetOutputTensor(add, TfLiteSignatureRunnerGetOutputName(add, 0))->data.f[length - 1] == *x + 1);
  }
  TfLiteSignatureRunnerDelete(add);
  TfLiteInterpreterDelete(interpreter);
}

static void a_variable_outlasts_resizes(const char *path) {
  TfLiteInterpreter *interpreter = load(path);
  CHECK(run_on_ones(interpreter, "add", 2) == 102);
  CHECK(run_on_ones(interpreter, "add", 3) == 105);
  CHECK(TfLiteInterpreterResizeInputTensor(interpreter, 0, (int[]){2, 2}, 2) == kTfLiteOk);
  CHECK(TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk && TfLiteInterpreterInvoke(interpreter) == kTfLiteError);
  CHECK(run_on_ones(interpreter, "add", 2) == 107);
  TfLiteInterpreterDelete(interpreter);
}

static void signatures_share_their_variables(const char *path) {
  TfLiteInterpreter *interpreter = load(path), *other = load(path);
  CHECK(run_on_ones(interpreter, "store", 1) == 2 && run_on_ones(interpreter, "recall", 1) == 2);
  CHECK(TfLiteInterpreterResetVariableTensors(interpreter) == kTfLiteOk && run_on_ones(interpreter, "recall", 1) == 1);
  CHECK(run_on_ones(interpreter, "add", 2) == 102 && run_on_ones(interpreter, "scale", 3) == 102);
  CHECK(run_on_ones(other, "scale", 1) == 100);
  CHECK(TfLiteInterpreterResetVariableTensors(interpreter) == kTfLiteOk && run_on_ones(interpreter, "scale", 1) == 100);
  TfLiteInterpreterDelete(interpreter);
  TfLiteInterpreterDelete(other);
}

static void bad_models_and_delegates_are_refused(const char *path) {
  CHECK(!TfLiteModelCreate(NULL, 100) && !TfLiteModelCreateFromFile(NULL) && !TfLiteInterpreterCreate(NULL, NULL));
  CHECK(!TfLiteModelCreateWithErrorReporter(input, PIXELS, remember, said) && strstr(said, "not a TensorFlow Lite model"));
  CHECK(TfLiteInterpreterInvoke(NULL) == kTfLiteError && TfLiteTensorType(NULL) == kTfLiteNoType);

  TfLiteModel *model = TfLiteModelCreateFromFile(path);
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsAddDelegate(options, (TfLiteDelegate *)model);
  CHECK(!TfLiteInterpreterCreate(model, options));
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);

  size_t count = 1000;
  struct edgetpu_device *devices = edgetpu_list_devices(&count);
  TfLiteDelegate *delegate = edgetpu_create_delegate(EDGETPU_APEX_USB, NULL, &(struct edgetpu_option){"Performance", "Low"}, 1);
  CHECK(!devices == !count && !delegate == !count && !edgetpu_create_delegate(EDGETPU_APEX_PCI, NULL, NULL, 0));
  edgetpu_free_delegate(delegate);
  edgetpu_free_devices(devices);
  edgetpu_verbosity(10);
  CHECK(strstr(edgetpu_version(), "edgerun") && strstr(TfLiteVersion(), "edgerun"));
}

int main(int count, char **arguments) {
  CHECK(count == 4);
  read_end(in_folder(arguments[1], "input.npy"), input[0], PIXELS);
  read_end(in_folder(arguments[1], "expected.npy"), expected, CLASSES);
  memcpy(input[1], input[0], PIXELS);
  the_sample_gives_its_golden_alone_and_in_a_batch(in_folder(arguments[1], "model.tflite"));
  signatures_run_by_name_and_can_be_cancelled(arguments[2]);
  a_tensor_that_keeps_its_shape_keeps_its_address(arguments[2]);
  a_variable_outlasts_resizes(arguments[3]);
  signatures_share_their_variables(arguments[3]);
  bad_models_and_delegates_are_refused(in_folder(arguments[1], "model.tflite"));
  puts("the C interface passed");
  return 0;
}
