// `a` and `b` are the halves of a buffer of 16 elements. A comment gives the parameter and the offset of a kernel's overrun.
#define KERNEL(name) extern "C" __global__ void name(int* a, int* __restrict__ b, int n)

KERNEL(writes_past_the_first) { for (int i = 0; i <= n; i++) a[i] = b[i % n]; }  // 0, 32
KERNEL(reads_past_the_first) { for (int i = 0; i < n; i++) b[i] += 2 * a[i + 1]; }  // 0, 32
KERNEL(reads_before_the_second) { a[0] = 1, a[1] = max(n, b[-2]); }  // 1, -8
KERNEL(adds_past_the_first) { atomicAdd(&a[n + 1], 1); }  // 0, 36

KERNEL(names_the_end) { for (int* at = &a[0]; at != &(a[n]); at++) *at = b[0]; }
KERNEL(names_what_it_does_not_use) { int& next = a[n]; b[0] = n < 8 ? next : 1; }
KERNEL(swaps_them) { int* was = a; a = b, b = was; a[n - 1] = b[0]; }
KERNEL(counts_from_the_start) { b -= n, b[n] = 1; a += n, a[-1] = 1; }
struct Row { int a[2]; __device__ int operator[](int at) const { return a[at]; } };
KERNEL(hides_them) {
    { int k = 1, a[2] = {k, 2}, *b[1] = {a}; *b[0] = a[1]; }
    { Row a = {{1, 2}}; const int& first = a[0]; b[0] = first + a.a[1] + (&a)->a[0]; }
    { int k = 1, (*a)[2] = nullptr, **b = nullptr; for (int *a = &k, b = 2; a; a = nullptr) *a = k++ * b + (k) * b; }
    { Row row = {}, *a = &row; int* b = row.a; *a->a = *b++; *b = -*b; }
    decltype(a[0]) same = a[sizeof b[0]];
    same = 1;
}
