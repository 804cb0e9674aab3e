// Runs Hopper's kernel as `out += a * b + bias` on dense matrices, where the bias is the start of `b`. The maps and the job
// are those that the host would make on such a card.

template <int COLUMNS, int STAGES, bool A_ACROSS, bool B_ACROSS>
__device__ void run(f16* out, const f16* a, const f16* b, u32 m, u32 n, u32 k, u32 batches) {
    matmul::HopperJob args = {};
    auto map = [&](const f16* start, i64 lines, bool is_across, i64 box) {
        const i64 len = is_across ? lines : k, rows = is_across ? k : lines;
        return ptx::Map{(const u16*)start, {len, rows, 1, batches}, {1, len, len, len * rows}, {64, is_across ? 64 : box}};
    };
    const u32 rows = A_ACROSS ? 128 : min(m, 128u);
    *(ptx::Map*)&args.a = map(a, m, A_ACROSS, rows), *(ptx::Map*)&args.b = map(b, n, B_ACROSS, COLUMNS);
    *(ptx::Map*)&args.out = {(const u16*)out, {n, m, 1, batches}, {1, n, n, m * n}, {64, 16}};
    args.has_out = n % 8 == 0, args.stage_bytes = (rows + COLUMNS) * 128;
    matmul::Job& job = args.job;
    job.product = {{2, {1, batches}, {{}, {m * n, m * k, 0, 0, m * n}}}, {{(char*)out, n, 1}, {}, {}, {(char*)b, 0, 1}, {(char*)out, n, 1}}, m, n, k, 1.0};
    job.split_len = k, job.splits = 1, job.aligned = n % 8 ? 0 : 0b11001;
    job.tiles_m = job.group = (m + 127) / 128, job.tiles_n = (n + COLUMNS - 1) / COLUMNS;
    job.blocks = batches * job.tiles_m * job.tiles_n;
    matmul::hopper<matmul::Of<f16, f16, false, fn::copy>, COLUMNS, STAGES, A_ACROSS, B_ACROSS>(args);
}

#define KERNEL(name, ...)                                                                                  \
    extern "C" __global__ void name(f16* out, const f16* a, const f16* b, u32 m, u32 n, u32 k, u32 batches) { \
        run<__VA_ARGS__>(out, a, b, m, n, k, batches);                                                     \
    }
KERNEL(wide_nt, 256, 2, false, false)
KERNEL(middle_tn, 192, 3, true, true)
KERNEL(narrow_nn, 64, 2, false, true)
