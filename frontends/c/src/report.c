/* An error reporter takes a va_list, which only a variadic function can make. */

#include <stdarg.h>

typedef void Reporter(void *user_data, const char *format, va_list arguments);

void edgerun_call_reporter(Reporter *reporter, void *user_data, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  reporter(user_data, format, arguments);
  va_end(arguments);
}
