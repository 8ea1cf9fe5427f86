/* TensorFlow Lite's structures. A program may read a tensor's fields in place of calling the functions, and must not write them. */

#ifndef EDGERUN_TFLITE_COMMON_H
#define EDGERUN_TFLITE_COMMON_H

#include "c_api.h"

typedef struct TfLiteIntArray {
  int size;
  int data[];
} TfLiteIntArray;

typedef struct TfLiteFloatArray {
  int size;
  float data[];
} TfLiteFloatArray;

typedef union TfLitePtrUnion {
  void *data;
  char *raw;
  const char *raw_const;
  bool *b;
  int8_t *int8;
  uint8_t *uint8;
  int16_t *i16;
  uint16_t *ui16;
  int32_t *i32;
  uint32_t *u32;
  int64_t *i64;
  uint64_t *u64;
  float *f;
  double *f64;
} TfLitePtrUnion;

/* edgerun has the second for constants, the fourth for variable tensors, and the third for all others. */
typedef enum TfLiteAllocationType {
  kTfLiteMemNone, kTfLiteMmapRo, kTfLiteArenaRw, kTfLiteArenaRwPersistent, kTfLiteDynamic, kTfLitePersistentRo, kTfLiteCustom
} TfLiteAllocationType;

typedef enum TfLiteQuantizationType { kTfLiteNoQuantization, kTfLiteAffineQuantization } TfLiteQuantizationType;

/* One scale and one zero point for the whole tensor, or for each index along `quantized_dimension`. */
typedef struct TfLiteAffineQuantization {
  TfLiteFloatArray *scale;
  TfLiteIntArray *zero_point;
  int32_t quantized_dimension;
} TfLiteAffineQuantization;

/* If the tensor is quantized, `params` is a TfLiteAffineQuantization. */
typedef struct TfLiteQuantization {
  TfLiteQuantizationType type;
  void *params;
} TfLiteQuantization;

/* Only the library makes these, so a release may add fields at the end. */
struct TfLiteTensor {
  TfLiteType type;
  TfLitePtrUnion data;
  TfLiteIntArray *dims;
  TfLiteQuantizationParams params;
  TfLiteAllocationType allocation_type;
  size_t bytes;
  const void *allocation;
  const char *name;
  TfLiteDelegate *delegate;
  int buffer_handle;
  bool data_is_stale;
  bool is_variable;
  TfLiteQuantization quantization;
  struct TfLiteSparsity *sparsity;
  /* The shape in the file, with -1 for each size that may change. It is empty if the file does not say. */
  const TfLiteIntArray *dims_signature;
};

/* The names that two of those fields had in edgerun's first release. */
#define unused_allocation_type allocation_type
#define unused_allocation allocation

/* The rest is what kernels are written against. It lets language bindings compile, and edgerun never makes or calls any of it. */

typedef struct TfLiteContext TfLiteContext;

typedef struct TfLiteNode {
  TfLiteIntArray *inputs;
  TfLiteIntArray *outputs;
  TfLiteIntArray *intermediates;
  TfLiteIntArray *temporaries;
  void *user_data;
  void *builtin_data;
  const void *custom_initial_data;
  int custom_initial_data_size;
} TfLiteNode;

typedef struct TfLiteRegistration {
  void *(*init)(TfLiteContext *, const char *buffer, size_t length);
  void (*free)(TfLiteContext *, void *buffer);
  TfLiteStatus (*prepare)(TfLiteContext *, TfLiteNode *);
  TfLiteStatus (*invoke)(TfLiteContext *, TfLiteNode *);
  const char *(*profiling_string)(const TfLiteContext *, const TfLiteNode *);
  int32_t builtin_code;
  const char *custom_name;
  int version;
} TfLiteRegistration;

struct TfLiteContext {
  size_t tensors_size;
  TfLiteStatus (*GetExecutionPlan)(TfLiteContext *, TfLiteIntArray **plan);
  TfLiteTensor *tensors;
  void *impl_;
  TfLiteStatus (*ResizeTensor)(TfLiteContext *, TfLiteTensor *, TfLiteIntArray *new_size);
  void (*ReportError)(TfLiteContext *, const char *format, ...);
  TfLiteStatus (*AddTensors)(TfLiteContext *, int count, int *first_new_index);
  TfLiteStatus (*GetNodeAndRegistration)(TfLiteContext *, int node_index, TfLiteNode **, TfLiteRegistration **);
};

#endif
