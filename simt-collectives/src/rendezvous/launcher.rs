//! What torchrun and Slurm say through the environment.

use std::num::NonZeroU16;
use std::str::FromStr;

use simt::{Error, Result};

use super::{Rendezvous, job};
use crate::CollectiveErrorKind;

/// The ports that Slurm jobs get: below the ephemeral ones, and clear of torchrun's 29400 and 29500.
const SLURM_PORTS: std::ops::Range<u64> = 20000..29000;

pub(super) fn read(env: &Variables<'_>) -> Result<Rendezvous> {
    // torchrun comes first, since one Slurm task often runs it for several ranks.
    let is_slurm = env.text("RANK").is_none() && env.text("SLURM_PROCID").is_some();
    let (rank, size, local): (_, &[_], _) = if is_slurm {
        ("SLURM_PROCID", &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"], "SLURM_LOCALID")
    } else {
        ("RANK", &["WORLD_SIZE"], "LOCAL_RANK")
    };
    let rank = env.number(&[rank])?.ok_or_else(|| unset("RANK"))?;
    let world_size = env.number(size)?.ok_or_else(|| unset(size[size.len() - 1]))?;

    let mut host = env.text("MASTER_ADDR");
    let own_port = env.port("SIMT_RENDEZVOUS_PORT")?;
    let mut port = own_port.or(env.port("MASTER_PORT")?);
    if is_slurm && host.is_none() {
        host = env.first_node()?;
    }
    if let Some(id) = env.number::<u64>(&["SLURM_JOB_ID"])?.filter(|_| is_slurm && port.is_none()) {
        let step = env.number::<u64>(&["SLURM_STEP_ID"])?.unwrap_or(0);
        let offset = id.wrapping_mul(31).wrapping_add(step) % (SLURM_PORTS.end - SLURM_PORTS.start);
        port = Some((SLURM_PORTS.start + offset) as u16);
    }
    // A single rank needs no address.
    let host = host.or((world_size == 1).then(String::new)).ok_or_else(|| unset("MASTER_ADDR"))?;
    let port = port.or((world_size == 1).then_some(0)).ok_or_else(|| unset("MASTER_PORT"))?;

    let mut rendezvous = Rendezvous::new(&host, port, rank, world_size)?;
    rendezvous.local_rank = env.number(&[local])?;
    rendezvous.job = job::identify(env, world_size);
    if own_port.is_none() && env.text("TORCHELASTIC_USE_AGENT_STORE").as_deref() == Some("True") {
        // One store may serve several jobs.
        rendezvous.store_key = Some(format!("/simt-collectives/{}/port", rendezvous.job));
    }
    Ok(rendezvous)
}

fn unset(name: &str) -> Error {
    let message = format!(
        "{name} is not set; start the program with torchrun or srun, or set RANK, WORLD_SIZE, \
         MASTER_ADDR and MASTER_PORT"
    );
    CollectiveErrorKind::Rendezvous.error(&[], message)
}

/// An environment, as a way to look a name up.
pub(super) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    pub const OF_PROCESS: Self =
        Self(&|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()));

    /// An empty one counts as unset.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Makes something of the first of these that is set.
    fn parse<T>(
        &self,
        names: &[&'static str],
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let first = names.iter().find_map(|&name| Some((name, self.text(name)?)));
        let Some((name, value)) = first else { return Ok(None) };
        let invalid = || Error::invalid_variable(name, &value, format!("it must be {expected}"));
        parse(&value).map(Some).ok_or_else(invalid)
    }

    fn number<T: FromStr>(&self, names: &[&'static str]) -> Result<Option<T>> {
        self.parse(names, "a whole number", |value| value.parse().ok())
    }

    fn port(&self, name: &'static str) -> Result<Option<u16>> {
        self.parse(&[name], "from 1 to 65535", |value| value.parse().ok().map(NonZeroU16::get))
    }

    fn first_node(&self) -> Result<Option<String>> {
        self.parse(&["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"], "a list of nodes", first_node)
    }
}

/// Returns the first name of a list such as `gpu[07-09,12]-ib,login3`.
fn first_node(mut list: &str) -> Option<String> {
    let mut name = String::new();
    loop {
        let end = list.find(['[', ',']).unwrap_or(list.len());
        name.push_str(&list[..end]);
        let Some(rest) = list[end..].strip_prefix('[') else { break };
        let (ranges, rest) = rest.split_once(']')?;
        name.push_str(ranges.split([',', '-']).next().filter(|first| !first.is_empty())?);
        list = rest;
    }
    Some(name).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variables: &str) -> Result<Rendezvous> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        read(&Variables(&|name| Some(pairs().find(|pair| pair.0 == name)?.1.to_owned())))
    }

    fn summary(variables: &str) -> String {
        let found = with(variables).unwrap();
        let store = if found.store_key.is_some() { " by the store" } else { "" };
        let Rendezvous { rank, world_size, local_rank, job, .. } = &found;
        format!("{rank}/{world_size} {local_rank:?} {} {job}{store}", found.address())
    }

    #[test]
    fn torchrun_wins_over_the_slurm_task_that_runs_it() {
        let torchrun = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 MASTER_ADDR=::1 MASTER_PORT=29500 \
                        SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_LOCALID=0 SLURM_JOB_ID=9";
        assert_eq!(summary(torchrun), "5/8 Some(1) [::1]:29500 SLURM_JOB_ID=9");
        let with_store = format!("{torchrun} TORCHELASTIC_USE_AGENT_STORE=True");
        assert_eq!(summary(&with_store), "5/8 Some(1) [::1]:29500 SLURM_JOB_ID=9 by the store");
        assert_eq!(
            summary(&format!("{with_store} SIMT_RENDEZVOUS_PORT=7")),
            "5/8 Some(1) [::1]:7 SLURM_JOB_ID=9"
        );
    }

    #[test]
    fn slurm_needs_no_address() {
        let srun = "SLURM_PROCID=3 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=1 \
                    SLURM_JOB_ID=100 SLURM_STEP_ID=2 SLURM_JOB_NODELIST=a[1-8] \
                    SLURM_STEP_NODELIST=a[3-4]";
        let job = "SLURM_JOB_ID=100 SLURM_STEP_ID=2";
        assert_eq!(summary(srun), format!("3/4 Some(1) a3:23102 {job}"));
        let chosen = format!("{srun} MASTER_ADDR=b MASTER_PORT=9");
        assert_eq!(summary(&chosen), format!("3/4 Some(1) b:9 {job}"));
    }

    #[test]
    fn node_lists_give_their_first_name() {
        for (list, first) in [
            ("solo", Some("solo")),
            ("a-1,b-2", Some("a-1")),
            ("gpu[07-09,12]-ib,login3", Some("gpu07-ib")),
            ("rack[2,4]n[010-020]", Some("rack2n010")),
            ("gpu[1-", None),
            ("gpu[]", None),
            (",a", None),
        ] {
            assert_eq!(first_node(list).as_deref(), first, "{list}");
        }
    }

    #[test]
    fn a_bad_or_missing_variable_is_named() {
        for (variables, message) in [
            ("", "RANK is not set; start the program with torchrun or srun"),
            ("RANK=0 WORLD_SIZE=", "WORLD_SIZE is not set"),
            ("RANK=0 WORLD_SIZE=2 MASTER_PORT=1", "MASTER_ADDR is not set"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=a", "MASTER_PORT is not set"),
            ("SLURM_PROCID=0", "SLURM_NTASKS is not set"),
            ("RANK=-1", "RANK=\"-1\": it must be a whole number"),
            ("RANK=0 WORLD_SIZE=2 MASTER_PORT=0", "MASTER_PORT=\"0\": it must be from 1 to 65535"),
            ("RANK=1 WORLD_SIZE=1", "cannot join as rank 1 of 1: ranks are counted from 0"),
        ] {
            let error = with(variables).unwrap_err().to_string();
            assert!(error.contains(message), "{variables}: {error}");
        }
        assert_eq!(with("RANK=0 WORLD_SIZE=1").unwrap().world_size, 1);
    }
}
