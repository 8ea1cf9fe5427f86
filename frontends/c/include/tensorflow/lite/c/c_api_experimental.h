/* The functions that TensorFlow Lite calls experimental, and that language bindings link to. */

#ifndef EDGERUN_TFLITE_C_API_EXPERIMENTAL_H
#define EDGERUN_TFLITE_C_API_EXPERIMENTAL_H

#include "c_api.h"
#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* edgerun cannot call a kernel that is written for TensorFlow Lite. If the model needs one that is registered here, the interpreter
 * cannot be made, and the error names the operator. A custom operator that edgerun has itself runs on edgerun's kernel, with a notice. */
void TfLiteInterpreterOptionsAddBuiltinOp(TfLiteInterpreterOptions *, TfLiteBuiltinOperator, const TfLiteRegistration *,
                                          int32_t min_version, int32_t max_version);
void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions *, const char *name, const TfLiteRegistration *,
                                         int32_t min_version, int32_t max_version);

/* NNAPI is Android's. Asking for it gives a notice, and changes nothing. */
void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions *, bool is_wanted);

/* Adds a delegate to an interpreter. The inputs keep their contents, and variable tensors are reset. */
TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter *, TfLiteDelegate *);

/* The tensors that hold state, such as an LSTM's memory. They are described, and have no data. */
int32_t TfLiteInterpreterGetVariableTensorCount(const TfLiteInterpreter *);
TfLiteTensor *TfLiteInterpreterGetVariableTensor(const TfLiteInterpreter *, int32_t position);

#ifdef __cplusplus
}
#endif

#endif
