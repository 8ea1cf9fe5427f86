/* For programs that include this name. */
#include "../../c/common.h"
