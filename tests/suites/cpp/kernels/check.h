// Lets a kernel check itself. `report` gets the number of checks made, and the last line that failed.
#pragma once

#define CHECK(...) (atomicAdd(&report[0], 1), (__VA_ARGS__) ? 0 : atomicMax(&report[1], __LINE__))

template <class A, class B> struct same_type { static constexpr bool value = false; };
template <class A> struct same_type<A, A> { static constexpr bool value = true; };
