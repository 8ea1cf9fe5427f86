/* For programs that include this name. */
#include "c_api.h"
