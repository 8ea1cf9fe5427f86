/* What the tests have in common. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "FAILED line %d: %s\n", __LINE__, #condition), exit(1)))

/* The last error, if `remember` is the reporter and this is its data. */
static char said[1000];

static void remember(void *place, const char *format, va_list arguments) { vsnprintf(place, sizeof said, format, arguments); }
