/* fork SAMPLE_MODEL MODEL_WITH_SIGNATURES: children of fork, while other threads of the parent use the library. */

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <tensorflow/lite/c/common.h>
#include <unistd.h>

#include "check.h"

enum { ROUNDS = 100, PIXELS = 64 * 64 * 3, CLASSES = 8, PATIENCE_IN_SECONDS = 60 };
static const char *sample;
static TfLiteInterpreter *idle, *busy;
static int8_t expected[CLASSES];

static TfLiteInterpreter *load(const char *path) {
  TfLiteModel *model = TfLiteModelCreateFromFile(path);
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 2);
  TfLiteInterpreterOptionsSetErrorReporter(options, remember, said);
  TfLiteInterpreter *interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  CHECK(!TfLiteInterpreterAllocateTensors(interpreter));
  return interpreter;
}

static const int8_t *classify(TfLiteInterpreter *interpreter, int level) {
  memset(TfLiteInterpreterGetInputTensor(interpreter, 0)->data.data, level, PIXELS);
  CHECK(!TfLiteInterpreterInvoke(interpreter));
  return TfLiteInterpreterGetOutputTensor(interpreter, 0)->data.int8;
}

static void *ask_forever(void *unused) {
  for (;;) TfLiteTensorByteSize(TfLiteInterpreterGetInputTensor(idle, 0));
  return unused;
}

static void *invoke_forever(void *runner) {
  TfLiteSignatureRunnerInvoke(runner);
  return NULL;
}

/* Exits with 2 if the other thread's invocation had begun, and with 0 if not. */
static void be_child(void) {
  alarm(PATIENCE_IN_SECONDS);
  CHECK(!memcmp(classify(idle, 100), expected, CLASSES));
  TfLiteInterpreterDelete(idle);
  CHECK(!memcmp(classify(load(sample), 100), expected, CLASSES));
  bool is_lost = TfLiteInterpreterInvoke(busy) != kTfLiteOk;
  CHECK(!is_lost || strstr(said, "when the process forked"));
  TfLiteInterpreterDelete(busy);
  _exit(is_lost ? 2 : 0);
}

int main(int count, char **arguments) {
  CHECK(count == 3);
  sample = arguments[1];
  idle = load(sample);
  busy = load(arguments[2]);
  memcpy(expected, classify(idle, 100), CLASSES);
  CHECK(memcmp(classify(idle, -100), expected, CLASSES));

  TfLiteSignatureRunner *spin = TfLiteInterpreterGetSignatureRunner(busy, "spin");
  pthread_t thread;
  CHECK(!TfLiteSignatureRunnerAllocateTensors(spin) && !pthread_create(&thread, NULL, invoke_forever, spin));
  CHECK(!pthread_create(&thread, NULL, ask_forever, NULL));
  int lost = 0;
  for (int round = 0; round < ROUNDS; round++) {
    if (fork() == 0) be_child();
    int status;
    CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) != 1);
    lost += WEXITSTATUS(status) == 2;
  }
  CHECK(lost > 0);
  puts("the children of fork passed");
  fflush(stdout);
  _exit(0);
}
