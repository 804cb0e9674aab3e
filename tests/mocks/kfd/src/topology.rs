//! The machine that the driver describes in sysfs: node 0 is the CPU, and each card follows.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::fail;

pub(crate) const FOLDER: &str = "/sys/devices/virtual/kfd/kfd/topology/";

/// The memory of each card.
pub(crate) const VRAM_BYTES: u64 = 4 << 30;

/// Where a card's compute units are numbered from.
const SIMD_ID_BASE: usize = 0x8000_1000;

/// Among them: doorbells of type 2, and shared virtual memory.
const CAPABILITIES: u32 = 0x2807_a280;

pub(crate) static GPUS: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let names = env::var("SIMT_MOCK_GPUS").unwrap_or_default();
    let gpu = |(index, name)| {
        Gpu::new(index, name).unwrap_or_else(|| {
            fail(format_args!("SIMT_MOCK_GPUS is `{names}`, not a list such as `gfx90a,gfx1100`"))
        })
    };
    names.split(',').enumerate().map(gpu).collect()
});

#[derive(Debug)]
pub(crate) struct Gpu {
    /// What requests name it by.
    pub id: u32,
    pub name: String,
    index: usize,
    /// 10000·major + 100·minor + stepping.
    pub version: u32,
}

impl Gpu {
    fn new(index: usize, name: &str) -> Option<Self> {
        let digits = name.strip_prefix("gfx")?;
        let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        let rest = u32::from_str_radix(rest, 16).ok()?;
        let version = major.parse::<u32>().ok()? * 10_000 + rest / 16 * 100 + rest % 16;
        Some(Self { id: 4200 + index as u32, name: name.into(), index, version })
    }

    fn file(&self, name: &str) -> Option<String> {
        let Self { id, index, version, .. } = self;
        let (wave_size, simds_per_unit) = if *version < 100_000 { (64, 4) } else { (32, 2) };
        let simd_base = SIMD_ID_BASE + index * 0x100;
        let cache = |level: u32, kib: u32| {
            format!(
                "processor_id_low {simd_base} level {level} size {kib} cache_line_size 128 \
                 cache_lines_per_tag 1 association 4 latency 1 type 9 sibling_map 1,0"
            )
        };
        Some(match name {
            "gpu_id" => id.to_string(),
            "properties" => format!(
                "cpu_cores_count 0 simd_count {simds} mem_banks_count 1 caches_count 2 \
                 io_links_count 1 p2p_links_count {peers} cpu_core_id_base 0 \
                 simd_id_base {simd_base} max_waves_per_simd {waves} lds_size_in_kb 64 \
                 gds_size_in_kb 0 num_gws 64 wave_front_size {wave_size} array_count 2 \
                 simd_arrays_per_engine 1 cu_per_simd_array 4 simd_per_cu {simds_per_unit} \
                 max_slots_scratch_cu 32 gfx_target_version {version} vendor_id 4098 \
                 device_id 29772 location_id {location} domain 0 drm_render_minor {minor} \
                 hive_id 0 num_sdma_engines 0 num_sdma_xgmi_engines 0 \
                 num_sdma_queues_per_engine 0 num_cp_queues 24 max_engine_clk_fcompute 2000 \
                 local_mem_size 0 fw_version 2140 capability {CAPABILITIES} debug_prop 1495 \
                 sdma_fw_version 21 unique_id {id} num_xcc 1 max_engine_clk_ccompute 3000",
                simds = 8 * simds_per_unit,
                waves = 32 / simds_per_unit,
                peers = GPUS.len() - 1,
                location = (3 + index) << 8,
                minor = 128 + index,
            ),
            "mem_banks/0/properties" => memory_bank(1, VRAM_BYTES),
            "caches/0/properties" => cache(1, 32),
            "caches/1/properties" => cache(2, 2048),
            "io_links/0/properties" => pcie_link(index + 1, 0),
            _ => {
                let mut peers = GPUS.iter().filter(|peer| peer.id != *id);
                pcie_link(index + 1, peers.nth(numbered(name, "p2p_links/")?.0)?.index + 1)
            }
        })
    }
}

fn cpu_file(name: &str) -> Option<String> {
    Some(match name {
        "gpu_id" => "0".into(),
        "properties" => format!(
            "cpu_cores_count 1 simd_count 0 mem_banks_count 1 caches_count 0 io_links_count {} \
             p2p_links_count 0 cpu_core_id_base 0 simd_id_base 0 max_engine_clk_ccompute 3000",
            GPUS.len()
        ),
        "mem_banks/0/properties" => memory_bank(0, 8 << 30),
        _ => pcie_link(0, GPUS.get(numbered(name, "io_links/")?.0)?.index + 1),
    })
}

fn memory_bank(heap_type: u32, bytes: u64) -> String {
    format!("heap_type {heap_type} size_in_bytes {bytes} flags 0 width 256 mem_clk_max 1250")
}

fn pcie_link(from: usize, to: usize) -> String {
    let weight = if from == 0 || to == 0 { 20 } else { 40 };
    // The flags say that the link is on, and that it has neither 32-bit nor 64-bit atomics.
    let flags = if env::var("SIMT_MOCK_PCIE_ATOMICS").as_deref() == Ok("0") { 13 } else { 1 };
    format!(
        "type 2 version_major 0 version_minor 0 node_from {from} node_to {to} weight {weight} \
         min_latency 0 max_latency 0 min_bandwidth 312 max_bandwidth 32000 \
         recommended_transfer_size 0 flags {flags}"
    )
}

/// Splits `FOLDER/3/rest` into 3 and `rest`.
fn numbered<'a>(path: &'a str, folder: &str) -> Option<(usize, &'a str)> {
    let (number, rest) = path.strip_prefix(folder)?.split_once('/')?;
    Some((number.parse().ok()?, rest))
}

/// The text of a file under [`FOLDER`]: one value, or a name and a value on each line.
pub(crate) fn file(name: &str) -> Option<String> {
    let words = match name {
        "generation_id" => "1".into(),
        "system_properties" => "platform_oem 0 platform_id 0 platform_rev 0".into(),
        _ => match numbered(name, "nodes/")? {
            (0, name) => cpu_file(name)?,
            (node, name) => GPUS.get(node - 1)?.file(name)?,
        },
    };
    let words: Vec<_> = words.split(' ').collect();
    Some(words.chunks(2).map(|line| line.join(" ") + "\n").collect())
}

/// A real folder with an empty entry for each node, which the runtime lists to count them.
pub(crate) fn nodes_folder() -> PathBuf {
    let folder = env::temp_dir().join(format!("simt-mock-kfd-{}-gpus", GPUS.len()));
    for node in 0..=GPUS.len() {
        fs::create_dir_all(folder.join(node.to_string())).unwrap_or_else(|e| fail(e));
    }
    folder
}
