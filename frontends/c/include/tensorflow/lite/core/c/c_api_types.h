/* For programs that include this name. */
#include "../../c/c_api_types.h"
