// The standard library, under both of its names.
#include <algorithm>
#include <array>
#include <bit>
#include <cuda/std/array>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda_bf16.h>
#include <functional>
#include <iostream>
#include <numeric>
#include <tuple>
#include <vector>

#include "check.h"

enum class Colour : uint8_t { red };
struct Base {};
struct Derived : Base { explicit constexpr Derived(int) {} };

namespace traits {
using namespace std;
#define SAME(...) static_assert(is_same_v<__VA_ARGS__>, "")
static_assert(is_integral<const uint8_t>::value && !is_integral_v<float> && is_floating_point<const double>::value, "");
static_assert(is_signed_v<float> && is_signed_v<int8_t> && !is_signed_v<Base> && is_unsigned_v<bool> && !is_unsigned_v<int>, "");
static_assert(is_pointer_v<int* const> && is_array_v<int[2]> && !is_reference_v<int*> && is_scalar_v<Colour>, "");
static_assert(is_convertible_v<Derived*, Base*> && !is_convertible_v<int, Derived> && is_constructible_v<Derived, int>, "");
static_assert(is_base_of_v<Base, Derived> && is_trivially_copyable_v<half2> && is_trivial_v<float4> && is_empty_v<Base>, "");
static_assert(conjunction_v<true_type, negation<is_void<int>>> && !disjunction_v<> && extent_v<int[2][3], 1> == 3, "");
SAME(decay_t<const int (&)[2]>, const int*); SAME(decay_t<const int&&>, int); SAME(remove_cvref_t<const volatile int&>, int);
SAME(make_unsigned_t<long long>, unsigned long long); SAME(make_signed_t<const size_t>, const ptrdiff_t);
SAME(common_type_t<char, int, float>, float); SAME(underlying_type_t<Colour>, uint8_t);
SAME(invoke_result_t<plus<>, int, double>, double); SAME(add_lvalue_reference_t<void>, void);
SAME(make_index_sequence<5>, index_sequence<0, 1, 2, 3, 4>); SAME(cuda::std::conditional_t<false, int, char>, char);
}

template <class T> using limits = cuda::std::numeric_limits<T>;
static_assert(limits<int8_t>::min() == -128 && limits<uint64_t>::max() == UINT64_MAX && limits<int64_t>::lowest() == INT64_MIN, "");
static_assert(limits<const unsigned>::digits == 32 && limits<int>::digits10 == 9 && limits<bool>::max() && !limits<Base>::is_specialized, "");
static_assert(limits<float>::max() == FLT_MAX && limits<float>::infinity() > FLT_MAX && limits<double>::epsilon() == DBL_EPSILON, "");
static_assert(limits<float>::max_digits10 == 9 && limits<double>::min_exponent10 == -307 && limits<double>::min_exponent == -1021, "");

constexpr std::array<int, 3> primes = {2, 3, 5};
static_assert(primes.back() == 5 && std::get<1>(primes) == 3 && std::max({1, 7, 2}) == 7, "");

__device__ std::tuple<int, float, char> three(int one) { return {one, 2.5f, 'c'}; }

extern "C" __global__ void library(int* report, int one) {
    CHECK((float)limits<half>::max() == 65504 && (float)limits<half>::epsilon() == 0x1p-10f && __hisinf(limits<half>::infinity()));
    CHECK((float)limits<nv_bfloat16>::lowest() == -0x1.fep127f && (float)limits<nv_bfloat16>::min() == FLT_MIN);

    cuda::std::array<int, 4> values = {4 * one, one, 9, 2}, copy = values;
    CHECK(std::accumulate(values.begin(), values.end(), 0) == 16 && *std::max_element(values.begin(), values.end()) == 9);
    std::swap(values[0], values[1]), std::swap(values[1], values[3]), std::swap(values[2], values[3]);
    CHECK(values < copy && values != copy && std::size(values) == 4 && values.at(3) == 9);
    CHECK(*std::lower_bound(values.begin(), values.end(), 4) == 4 && *std::upper_bound(values.begin(), values.end(), 4) == 9);
    CHECK(std::min(one, 0) == 0 && std::max(2.5f, 1.0f * one) == 2.5f && std::clamp(7 * one, 0, 5) == 5);

    auto [number, real, letter] = three(one);
    CHECK(number == 1 && real == 2.5f && letter == 'c' && three(one) < three(2) && three(one) == three(1));
    std::tie(number, real) = std::make_pair(3 * one, 0.5f);
    CHECK(std::make_pair(number, real) > std::make_pair(3, 0.25f) && std::get<1>(std::pair<int, int>(1, 2)) == 2);
    CHECK(std::apply(std::multiplies<>(), std::make_tuple(number, real)) == 1.5f && std::exchange(number, 0) == 3);

    CHECK(std::bit_cast<unsigned>(1.0f * one) == 0x3f800000 && std::popcount(255ull * one << 30) == 8);
    CHECK(std::countr_zero(uint8_t(one - 1)) == 8 && std::countl_zero(uint16_t(one)) == 15 && std::bit_ceil(5u * one) == 8);
    CHECK(std::rotl(0x80000001u * one, 1) == 3 && std::sqrt(4 * one) == 2 && cuda::std::fabsf(-one) == 1);
    CHECK(*new (&number) int(5 * one) == 5 && number == 5);
}
