//! What a machine is like, from words such as `devices=sm_86/integrated,sm_90 version=12.4`.
//!
//! | Word | Meaning |
//! |---|---|
//! | `devices=TARGET[/integrated],...` | The cards. Empty means none. By default one `sm_90` or `gfx942` |
//! | `version=MAJOR.MINOR` | The driver's version |
//! | `memory=BYTES` | Each card's memory |
//! | `peers=no` | Cards cannot reach each other's memory |
//! | `fail=N:STATUS`, `fail=SYMBOL:STATUS` | The N-th call, or the next call of that symbol, fails. Status 700 is a fault of every card |
//! | `fault=STATUS` | What calls return after a kernel's fault, by default 700 |
//! | `callbacks=flushed` | HIP makes a callback that follows a fault, with status 0. By default it never does |
//! | `idle` | Launches return at once, unchecked and uncounted, for timing the caller |

use crate::call::Vendor;
use crate::status::ILLEGAL_ADDRESS;

pub struct Card {
    pub target: String,
    pub integrated: bool,
}

pub struct Settings {
    pub cards: Vec<Card>,
    pub version: (i32, i32),
    pub memory: usize,
    pub peers: bool,
    /// A call's number or name, and its status.
    pub failures: Vec<(String, i32)>,
    pub fault_status: i32,
    pub flushes_callbacks: bool,
    pub idle: bool,
}

impl Settings {
    pub fn from_environment(vendor: Vendor) -> Self {
        let mut settings = Self {
            cards: Vec::new(),
            version: (0, 0),
            memory: 4 << 30,
            peers: true,
            failures: Vec::new(),
            fault_status: ILLEGAL_ADDRESS,
            flushes_callbacks: false,
            idle: false,
        };
        settings.apply(vendor.pick("devices=sm_90 version=13.0", "devices=gfx942 version=7.0"));
        let variable = |name| std::env::var(name).ok();
        settings
            .apply(&variable(vendor.pick("SIMT_MOCK_CUDA", "SIMT_MOCK_HIP")).unwrap_or_default());
        // Only the plainest use of these is modelled: hiding everything.
        let hiding = variable(vendor.pick("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"));
        if hiding.is_some_and(|value| value == "-1") {
            settings.cards.clear();
        }
        settings
    }

    pub fn apply(&mut self, words: &str) {
        for word in words.split_whitespace() {
            self.apply_word(word).unwrap_or_else(|| panic!("`{word}` is no setting of the mock"));
        }
    }

    fn apply_word(&mut self, word: &str) -> Option<()> {
        match word.split_once('=').unwrap_or((word, "")) {
            ("devices", list) => self.cards = list.split_terminator(',').map(card).collect(),
            ("version", version) => {
                let (major, minor) = version.split_once('.')?;
                self.version = (major.parse().ok()?, minor.parse().ok()?);
            }
            ("memory", bytes) => self.memory = bytes.parse().ok()?,
            ("peers", "no") => self.peers = false,
            ("fail", failure) => {
                let (call, status) = failure.split_once(':')?;
                self.failures.push((call.to_owned(), status.parse().ok()?));
            }
            ("fault", status) => self.fault_status = status.parse().ok()?,
            ("callbacks", "flushed") => self.flushes_callbacks = true,
            ("idle", "") => self.idle = true,
            _ => return None,
        }
        Some(())
    }
}

fn card(text: &str) -> Card {
    let integrated = text.strip_suffix("/integrated");
    Card { target: integrated.unwrap_or(text).to_owned(), integrated: integrated.is_some() }
}
