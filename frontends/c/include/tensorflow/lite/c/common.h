/* The fields of a tensor, for programs that read them in place of calling the functions. They must not be written. */

#ifndef EDGERUN_TFLITE_COMMON_H
#define EDGERUN_TFLITE_COMMON_H

#include "c_api.h"

typedef struct TfLiteIntArray {
  int size;
  int data[];
} TfLiteIntArray;

typedef union TfLitePtrUnion {
  void *data;
  char *raw;
  const char *raw_const;
  bool *b;
  int8_t *int8;
  uint8_t *uint8;
  int16_t *i16;
  int32_t *i32;
  int64_t *i64;
  float *f;
  double *f64;
} TfLitePtrUnion;

struct TfLiteTensor {
  TfLiteType type;
  TfLitePtrUnion data;
  TfLiteIntArray *dims;
  TfLiteQuantizationParams params;
  int unused_allocation_type;
  size_t bytes;
  const void *unused_allocation;
  const char *name;
};

#endif
