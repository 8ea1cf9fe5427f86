/* For programs that ask for XNNPACK. They get edgerun's own CPU kernels. */

#ifndef EDGERUN_TFLITE_XNNPACK_DELEGATE_H
#define EDGERUN_TFLITE_XNNPACK_DELEGATE_H

#include "../../c/common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TFLITE_XNNPACK_DELEGATE_FLAG_QS8 1
#define TFLITE_XNNPACK_DELEGATE_FLAG_QU8 2
#define TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16 4

/* Only `num_threads` has an effect: above 0, it replaces the interpreter's thread count. */
typedef struct TfLiteXNNPackDelegateOptions {
  int32_t num_threads;
  uint32_t flags;
  struct TfLiteXNNPackDelegateWeightsCache *weights_cache;
  bool handle_variable_ops;
} TfLiteXNNPackDelegateOptions;

TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault(void);
/* The options may be NULL. */
TfLiteDelegate *TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions *);
void TfLiteXNNPackDelegateDelete(TfLiteDelegate *);

#ifdef __cplusplus
}
#endif

#endif
