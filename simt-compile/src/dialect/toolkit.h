// Stands in for headers of the toolkit that kernels have no use for, and that many include.
#include "simt_built_in/host_types.h"
