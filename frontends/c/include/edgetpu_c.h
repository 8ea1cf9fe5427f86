/* edgerun's implementation of libedgetpu's C interface, for the Coral USB Accelerator. */

#ifndef EDGERUN_EDGETPU_C_H
#define EDGERUN_EDGETPU_C_H

#include "tensorflow/lite/c/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* PCIe modules are not supported. */
enum edgetpu_device_type { EDGETPU_APEX_PCI, EDGETPU_APEX_USB };

struct edgetpu_device {
  enum edgetpu_device_type type;
  const char *path;
};

/* "Performance" is Low, Medium, High (the default) or Max. Other names are ignored. */
struct edgetpu_option {
  const char *name;
  const char *value;
};

/* The attached sticks, or NULL if there are none. */
struct edgetpu_device *edgetpu_list_devices(size_t *count);
void edgetpu_free_devices(struct edgetpu_device *);

/* The stick at `path`, or any if that is NULL. If it is absent, the result is NULL and the reason goes to standard error. */
TfLiteDelegate *edgetpu_create_delegate(enum edgetpu_device_type, const char *path, const struct edgetpu_option *, size_t count);
void edgetpu_free_delegate(TfLiteDelegate *);

/* It has no effect: errors and changes of device are always told, and nothing else is. */
void edgetpu_verbosity(int level);
const char *edgetpu_version(void);

#ifdef __cplusplus
}
#endif

#endif
