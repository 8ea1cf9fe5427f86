/* edgerun's implementation of the TensorFlow Lite C interface.
 *
 * A null or deleted handle, or a position out of range, is an error. The function then returns kTfLiteError, NULL, -1, or for a size 0, and
 * a message goes to the error reporter if one is known, or else to standard error. Notices, such as that of a change of
 * device, always go to standard error.
 *
 * Interpreters can be used from any thread, and several at once. One on the CPU also works in a child of fork, unless another thread
 * was using it at that moment. */

#ifndef EDGERUN_TFLITE_C_API_H
#define EDGERUN_TFLITE_C_API_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "../builtin_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

/* edgerun returns only the first two and the last two. */
typedef enum TfLiteStatus {
  kTfLiteOk, kTfLiteError, kTfLiteDelegateError, kTfLiteApplicationError, kTfLiteDelegateDataNotFound,
  kTfLiteDelegateDataWriteError, kTfLiteDelegateDataReadError, kTfLiteUnresolvedOps, kTfLiteCancelled
} TfLiteStatus;

typedef enum {
  kTfLiteNoType, kTfLiteFloat32, kTfLiteInt32, kTfLiteUInt8, kTfLiteInt64, kTfLiteString, kTfLiteBool, kTfLiteInt16,
  kTfLiteComplex64, kTfLiteInt8, kTfLiteFloat16, kTfLiteFloat64, kTfLiteComplex128, kTfLiteUInt64, kTfLiteResource,
  kTfLiteVariant, kTfLiteUInt32, kTfLiteUInt16, kTfLiteInt4, kTfLiteBFloat16, kTfLiteInt2, kTfLiteUInt4, kTfLiteFloat8E4M3FN,
  kTfLiteFloat8E5M2
} TfLiteType;

/* real = scale * (stored - zero_point). The scale is 0 unless there is one for the whole tensor. */
typedef struct TfLiteQuantizationParams {
  float scale;
  int32_t zero_point;
} TfLiteQuantizationParams;

typedef struct TfLiteModel TfLiteModel;
typedef struct TfLiteInterpreterOptions TfLiteInterpreterOptions;
typedef struct TfLiteInterpreter TfLiteInterpreter;
typedef struct TfLiteSignatureRunner TfLiteSignatureRunner;
typedef struct TfLiteTensor TfLiteTensor;
typedef struct TfLiteDelegate TfLiteDelegate;
typedef struct TfLiteDelegate TfLiteOpaqueDelegate;

/* Takes its message as vprintf does. */
typedef void (*EdgerunReporter)(void *user_data, const char *format, va_list arguments);

const char *TfLiteVersion(void);
const char *TfLiteExtensionApisVersion(void);
int TfLiteSchemaVersion(void);
const char *TfLiteTypeGetName(TfLiteType type);

/* Models. The bytes are copied. A model can be deleted as soon as its interpreters are made. */

TfLiteModel *TfLiteModelCreate(const void *data, size_t length);
TfLiteModel *TfLiteModelCreateFromFile(const char *path);
TfLiteModel *TfLiteModelCreateWithErrorReporter(const void *data, size_t length, EdgerunReporter, void *user_data);
TfLiteModel *TfLiteModelCreateFromFileWithErrorReporter(const char *path, EdgerunReporter, void *user_data);
void TfLiteModelDelete(TfLiteModel *);

/* Options, which an interpreter copies. */

TfLiteInterpreterOptions *TfLiteInterpreterOptionsCreate(void);
TfLiteInterpreterOptions *TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions *);
void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions *);
/* The default, and any number below 1, is one thread. */
void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions *, int32_t threads);
/* A stick, XNNPACK's delegate, or one of each. With any other, the interpreter cannot be made. */
void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions *, TfLiteOpaqueDelegate *);
void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions *, EdgerunReporter, void *user_data);
TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(TfLiteInterpreterOptions *, bool is_enabled);

/* Interpreters. A `position` is among the inputs or the outputs, and a `number` among all tensors of the graph. */

/* The options may be NULL. */
TfLiteInterpreter *TfLiteInterpreterCreate(const TfLiteModel *, const TfLiteInterpreterOptions *);
void TfLiteInterpreterDelete(TfLiteInterpreter *);
/* After a change of shape, the tensors must be allocated again. That resets variable tensors, and keeps resource variables. */
TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter *, int32_t position, const int *sizes, int32_t rank);
/* Checks and prepares the model, and opens its device. Operators that cannot run give kTfLiteUnresolvedOps. */
TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter *);
TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter *);
/* From another thread, has the invocation that is under way end with kTfLiteCancelled. */
TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter *);
/* Resets the first graph's state, and the resource variables of all signatures. */
TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter *);

int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter *);
int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter *);
TfLiteTensor *TfLiteInterpreterGetInputTensor(const TfLiteInterpreter *, int32_t position);
const TfLiteTensor *TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter *, int32_t position);
/* These four give numbers. */
const int *TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter *);
const int *TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter *);
int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter *, int32_t position);
int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter *, int32_t position);
/* Only inputs, outputs and constants have data, and a constant's is a copy. */
TfLiteTensor *TfLiteInterpreterGetTensor(const TfLiteInterpreter *, int number);

/* Signatures, in the file's order, with their tensors by name in alphabetical order.
 * They share the model's resource variables. A runner works for as long as its interpreter lives. */

int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter *);
const char *TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter *, int32_t position);
TfLiteSignatureRunner *TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter *, const char *key);
void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner *);
TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner *, const char *name, const int *sizes, int32_t rank);
TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner *);
TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner *);
TfLiteStatus TfLiteSignatureRunnerCancel(TfLiteSignatureRunner *);

size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner *);
size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner *);
const char *TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner *, int32_t position);
const char *TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner *, int32_t position);
TfLiteTensor *TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner *, const char *name);
const TfLiteTensor *TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner *, const char *name);

/* Tensors, which live as long as their interpreter. */

TfLiteType TfLiteTensorType(const TfLiteTensor *);
const char *TfLiteTensorName(const TfLiteTensor *);
int32_t TfLiteTensorNumDims(const TfLiteTensor *);
int32_t TfLiteTensorDim(const TfLiteTensor *, int32_t axis);
size_t TfLiteTensorByteSize(const TfLiteTensor *);
TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor *);
/* The memory that the model itself reads or writes. It is NULL until the tensors are allocated, and the address holds until the
 * tensor's shape changes. */
void *TfLiteTensorData(const TfLiteTensor *);
/* The length must be the tensor's size in bytes. */
TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor *, const void *buffer, size_t length);
TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor *, void *buffer, size_t length);

#ifdef __cplusplus
}
#endif

#endif
