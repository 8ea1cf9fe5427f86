// A TensorFlow Lite delegate that takes every operator, computes nothing, and says on standard error what it is asked. With
// STAND_IN_NO_DEVICE set, it cannot be made, as libedgetpu cannot without a stick. With STAND_IN_IDLE, it takes no operator.

#include <stdio.h>
#include <stdlib.h>

// The start of TfLiteDelegate. Zeros will do for the rest.
struct delegate {
    void *data;
    int (*prepare)(void *context, struct delegate *);
    void *rest[8];
};

struct registration {
    void *init, *release, *prepare;
    int (*invoke)(void *context, void *node);
    void *rest[4];
};

struct context {
    size_t tensor_count;
    int (*execution_plan)(struct context *, void **nodes);
    void *unused[6];
    int (*replace)(struct context *, struct registration, void *nodes, struct delegate *);
};

static int invoke(void *context, void *node) { return fputs("delegate: invoke\n", stderr) < 0; }

static int prepare(void *opaque, struct delegate *delegate) {
    struct context *context = opaque;
    void *nodes;
    if (getenv("STAND_IN_IDLE") || context->execution_plan(context, &nodes)) return 0;
    return context->replace(context, (struct registration){.invoke = invoke}, nodes, delegate);
}

struct delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    static struct delegate delegate = {.prepare = prepare};
    for (size_t at = 0; at < count; at++) fprintf(stderr, "delegate: %s is %s\n", keys[at], values[at]);
    if (!getenv("STAND_IN_NO_DEVICE")) return &delegate;
    report("the stand-in has no device");
    return NULL;
}

void tflite_plugin_destroy_delegate(struct delegate *delegate) { fputs("delegate: destroy\n", stderr); }
