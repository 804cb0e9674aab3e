//! Tells one job from another that uses the same port, by what their launchers set.
//!
//! An identity must be the same for every rank, so it comes only from launchers that started them
//! all.

use super::launcher::Variables;

/// The identity of a job whose launcher gives none.
const UNNAMED: &str = "-";

/// The id of one `mpirun` or `mpiexec`: PMIx's, Open MPI's before version 5, Intel's and HPE's.
const MPI: [&str; 4] =
    ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "I_MPI_HYDRA_UUID", "PALS_APID"];

/// Returns the job's identity, as `NAME=VALUE` for each variable that it comes from.
pub(super) fn identify(env: &Variables<'_>, world_size: usize) -> String {
    let named = |name| Some(format!("{name}={}", env.text(name)?.escape_debug()));
    if let Some(own) = named("SIMT_JOB_ID") {
        return own;
    }
    // That is torchrun's word for no id.
    let run = named("TORCHELASTIC_RUN_ID").filter(|id| !id.ends_with("=none"));
    // Slurm makes up such a name for each step, and a job may have a step for each node.
    let mpi = MPI.into_iter().find_map(named).filter(|id| !id.contains("=slurm."));
    let step = || Some(format!("{} {}", named("SLURM_JOB_ID")?, named("SLURM_STEP_ID")?));
    // Two copies of one script have the same run id, so what started torchrun counts too.
    match (run, mpi.or_else(|| step().filter(|_| step_has_all(env, world_size)))) {
        (Some(run), Some(outer)) => format!("{run} {outer}"),
        (run, outer) => run.or(outer).or_else(|| named("SLURM_JOB_ID")).unwrap_or(UNNAMED.into()),
    }
}

/// Returns whether every rank is in this Slurm step: as a task of it, or under a task's torchrun.
fn step_has_all(env: &Variables<'_>, world_size: usize) -> bool {
    let number = |name| env.text(name)?.parse::<usize>().ok();
    let tasks = number("SLURM_STEP_NUM_TASKS").or_else(|| number("SLURM_NTASKS"));
    // The nodes may have different numbers of ranks, so it is torchruns that are counted.
    tasks.is_none_or(|tasks| tasks == world_size || number("GROUP_WORLD_SIZE") == Some(tasks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launchers_of_all_ranks_name_the_job() {
        let step = "SLURM_JOB_ID=9 SLURM_STEP_ID=2";
        for (variables, job) in [
            ("SLURM_STEP_NUM_TASKS=8", step),
            ("SLURM_STEP_NUM_TASKS=8 PMIX_NAMESPACE=slurm.pmix.9.2", step),
            ("SLURM_STEP_NUM_TASKS=2 GROUP_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none", step),
            // Each node has a step of its own.
            ("SLURM_STEP_NUM_TASKS=1 GROUP_WORLD_SIZE=2 SLURM_NTASKS=8", "SLURM_JOB_ID=9"),
            ("PMIX_NAMESPACE=prterun-a-7@1", "PMIX_NAMESPACE=prterun-a-7@1"),
            ("OMPI_MCA_ess_base_jobid=77", "OMPI_MCA_ess_base_jobid=77"),
            ("TORCHELASTIC_RUN_ID=a PALS_APID=b", "TORCHELASTIC_RUN_ID=a PALS_APID=b"),
            ("TORCHELASTIC_RUN_ID=a SLURM_NTASKS=8", &format!("TORCHELASTIC_RUN_ID=a {step}")),
            ("TORCHELASTIC_RUN_ID=a SLURM_NTASKS=1", "TORCHELASTIC_RUN_ID=a"),
            ("SIMT_JOB_ID=two\nlines TORCHELASTIC_RUN_ID=a", "SIMT_JOB_ID=two\\nlines"),
            ("SLURM_JOB_ID=", UNNAMED),
        ] {
            let all = format!("{variables} {step}");
            let pairs = || all.split(' ').filter_map(|pair| pair.split_once('='));
            let lookup = |name: &str| Some(pairs().find(|pair| pair.0 == name)?.1.to_owned());
            assert_eq!(identify(&Variables(&lookup), 8), job, "{variables}");
        }
    }
}
