/* How messages leave the library. */

#include <stdarg.h>
#include <stdio.h>

typedef void Reporter(void *user_data, const char *format, va_list arguments);

/* The C library frees the lock of this stream in a child of fork, which Rust does not do for its own. */
void edgerun_print(const char *message) { fprintf(stderr, "edgerun: %s\n", message); }

/* An error reporter takes a va_list, which only a variadic function can make. */
void edgerun_call_reporter(Reporter *reporter, void *user_data, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  reporter(user_data, format, arguments);
  va_end(arguments);
}
