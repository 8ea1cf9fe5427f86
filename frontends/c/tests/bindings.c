/* bindings SAMPLE_MODEL MODEL_WITH_SIGNATURES: what the bindings for Go, Dart and GStreamer use. */

#include <dirent.h>
#include <libedgetpu/edgetpu_c.h>
#include <string.h>
#include <tensorflow/lite/c/c_api_experimental.h>
#include <tensorflow/lite/delegates/external/external_delegate.h>
#include <tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h>

#include "check.h"

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static TfLiteInterpreterOptions *new_options(void) {
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetErrorReporter(options, remember, said);
  said[0] = 0;
  return options;
}

/* Takes the options over. */
static TfLiteInterpreter *create(const char *path, TfLiteInterpreterOptions *options) {
  TfLiteModel *model = TfLiteModelCreateFromFile(path);
  TfLiteInterpreter *interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  return interpreter;
}

static TfLiteDelegate *xnnpack(int threads) {
  TfLiteXNNPackDelegateOptions options = TfLiteXNNPackDelegateOptionsDefault();
  CHECK(options.num_threads == 0 && !options.weights_cache);
  options.num_threads = threads;
  return TfLiteXNNPackDelegateCreate(&options);
}

static void xnnpack_sets_the_thread_count(const char *path) {
  int before = count_threads();
  TfLiteDelegate *three = xnnpack(3), *five = xnnpack(5);
  TfLiteInterpreterOptions *options = new_options();
  TfLiteInterpreterOptionsSetNumThreads(options, 1);
  TfLiteInterpreterOptionsAddDelegate(options, three);
  TfLiteInterpreterOptionsSetUseNNAPI(options, true);
  TfLiteInterpreter *interpreter = create(path, options);
  CHECK(!TfLiteInterpreterAllocateTensors(interpreter) && count_threads() == before + 2);

  int8_t *pixels = TfLiteInterpreterGetInputTensor(interpreter, 0)->data.int8, scores[8];
  const TfLiteTensor *out = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  memset(pixels, 77, 64 * 64 * 3);
  CHECK(!TfLiteInterpreterInvoke(interpreter) && !TfLiteTensorCopyToBuffer(out, scores, 8));
  CHECK(!TfLiteInterpreterModifyGraphWithDelegate(interpreter, five) && count_threads() >= before + 4);
  CHECK(pixels == TfLiteInterpreterGetInputTensor(interpreter, 0)->data.int8);
  memset(out->data.data, 1, 8);
  CHECK(!TfLiteInterpreterInvoke(interpreter) && !memcmp(scores, out->data.data, 8) && !said[0]);
  TfLiteInterpreterDelete(interpreter);
  TfLiteXNNPackDelegateDelete(three);
  TfLiteXNNPackDelegateDelete(five);
}

static void a_kernel_that_the_model_needs_is_refused(const char *path) {
  TfLiteRegistration kernel = {0};
  TfLiteInterpreterOptions *options = new_options();
  TfLiteInterpreterOptionsAddBuiltinOp(options, kTfLiteBuiltinConv2d, &kernel, 1, 3);
  CHECK(!create(path, options) && strstr(said, "registers a kernel for CONV_2D"));

  options = new_options();
  TfLiteInterpreterOptionsAddBuiltinOp(options, kTfLiteBuiltinSvdf, &kernel, 1, 3);
  TfLiteInterpreterOptionsAddCustomOp(options, "Unused", &kernel, 1, 1);
  TfLiteInterpreter *interpreter = create(path, options);
  CHECK(interpreter && !said[0]);
  TfLiteInterpreterDelete(interpreter);
}

static void a_notice_is_no_error(const char *path) {
  setenv("EDGERUN_DEVICE", "edgetpu,cpu", 1);
  TfLiteInterpreter *interpreter = create(path, new_options());
  unsetenv("EDGERUN_DEVICE");
  CHECK(!TfLiteInterpreterAllocateTensors(interpreter) && !TfLiteInterpreterInvoke(interpreter) && !said[0]);
  TfLiteInterpreterDelete(interpreter);
}

static void keep_reason(const char *reason) { snprintf(said, sizeof said, "%s", reason); }

static void the_external_delegate_is_a_stick_or_nothing(void) {
  TfLiteExternalDelegateOptions options = TfLiteExternalDelegateOptionsDefault("/usr/lib/libvx_delegate.so");
  CHECK(!TfLiteExternalDelegateCreate(&options) && !TfLiteExternalDelegateCreate(NULL));
  size_t sticks;
  edgetpu_free_devices(edgetpu_list_devices(&sticks));
  options = TfLiteExternalDelegateOptionsDefault("libedgetpu.so.1");
  CHECK(options.insert(&options, "device", "usb") == kTfLiteOk && options.count == 1);
  TfLiteDelegate *delegate = TfLiteExternalDelegateCreate(&options);
  CHECK(!delegate == !sticks);
  TfLiteExternalDelegateDelete(delegate);
  while (TfLiteExternalDelegateOptionsInsert(&options, "a", "b") == kTfLiteOk) continue;
  CHECK(options.count == kExternalDelegateMaxOptions);

  const char *key = "device", *value = "usb:99";
  CHECK(!tflite_plugin_create_delegate(&key, &value, 1, keep_reason) && strstr(said, "stick"));
}

static void tensors_show_their_quantization_and_free_axes(const char *sample, const char *signatures) {
  TfLiteInterpreter *interpreter = create(sample, NULL);
  const TfLiteTensor *out = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  const TfLiteAffineQuantization *whole = out->quantization.params;
  CHECK(out->quantization.type == kTfLiteAffineQuantization && whole->scale->size == 1);
  CHECK(whole->scale->data[0] == 1 / 256.0f && whole->zero_point->data[0] == -128);
  const TfLiteTensor *weights;
  for (int number = 0; (weights = TfLiteInterpreterGetTensor(interpreter, number)); number++) {
    if (weights->allocation_type == kTfLiteMmapRo && weights->dims->size == 4) break;
  }
  CHECK(weights && weights->quantization.params && TfLiteInterpreterGetVariableTensorCount(interpreter) == 0);
  const TfLiteAffineQuantization *channels = weights->quantization.params;
  int count = weights->dims->data[channels->quantized_dimension];
  CHECK(count > 1 && channels->scale->size == count && channels->zero_point->size == count && weights->params.scale == 0);
  TfLiteInterpreterDelete(interpreter);

  interpreter = create(signatures, NULL);
  const TfLiteTensor *in = TfLiteInterpreterGetInputTensor(interpreter, 0);
  CHECK(in->quantization.type == kTfLiteNoQuantization && in->dims_signature->size == 1 && in->dims_signature->data[0] == -1);
  TfLiteInterpreterDelete(interpreter);
}

int main(int count, char **arguments) {
  CHECK(count == 3);
  xnnpack_sets_the_thread_count(arguments[1]);
  a_kernel_that_the_model_needs_is_refused(arguments[1]);
  a_notice_is_no_error(arguments[1]);
  the_external_delegate_is_a_stick_or_nothing();
  tensors_show_their_quantization_and_free_axes(arguments[1], arguments[2]);
  puts("the functions for bindings passed");
  return 0;
}
