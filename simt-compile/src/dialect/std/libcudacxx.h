// Stands in for the headers of libcu++: `cuda::std` is another name for `std`.
#ifndef SIMT_STD_LIBCUDACXX_H
#define SIMT_STD_LIBCUDACXX_H
#include "simt_std/algorithm.h"
#include "simt_std/array.h"
#include "simt_std/bit.h"
#include "simt_std/cmath.h"
#include "simt_std/limits.h"
#include "simt_std/tuple.h"

namespace cuda { namespace std = ::std; }

#endif
