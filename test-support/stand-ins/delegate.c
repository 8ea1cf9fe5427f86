// A TensorFlow Lite delegate that takes no operators, and says on standard error what it is asked. With STAND_IN_NO_DEVICE set,
// it cannot be made, as libedgetpu cannot without a stick.

#include <stdio.h>
#include <stdlib.h>

// The start of TfLiteDelegate. Zeros will do for the rest.
struct delegate {
    void *data;
    int (*prepare)(void *context, struct delegate *);
    void *rest[8];
};

static int prepare(void *context, struct delegate *delegate) { return fputs("delegate: prepare\n", stderr) < 0; }

struct delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    static struct delegate delegate = {.prepare = prepare};
    if (!getenv("STAND_IN_NO_DEVICE")) return &delegate;
    report("the stand-in has no device");
    return NULL;
}

void tflite_plugin_destroy_delegate(struct delegate *delegate) { fputs("delegate: destroy\n", stderr); }
