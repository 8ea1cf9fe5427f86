// What tflitec mentions of TensorFlow Lite's signatures, which version 2.9 lacks; see native.sh.
typedef struct TfLiteSignatureRunner TfLiteSignatureRunner;
int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter *);
const char *TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter *, int32_t index);
TfLiteSignatureRunner *TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter *, const char *key);
size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner *);
size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner *);
const char *TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner *, int32_t index);
const char *TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner *, int32_t index);
TfLiteTensor *TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner *, const char *name);
const TfLiteTensor *TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner *, const char *name);
TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner *, const char *name, const int *sizes, int32_t rank);
TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner *);
TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner *);
void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner *);
