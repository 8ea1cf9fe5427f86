/* For programs that include this name. */
#include "../edgetpu_c.h"
