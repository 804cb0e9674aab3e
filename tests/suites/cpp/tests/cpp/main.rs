//! `device` runs on whatever `PhysicalGpu::any_or_cpu` gives, and needs no file, so that it can be
//! copied to a machine with a GPU. The other modules need the tools of `scripts/tools`.

mod back_ends;
mod build_step;
mod check;
mod check_large;
mod command;
mod device;
mod generated_code;
mod hiprtc;
mod limits;
mod peers;
mod printing;
mod stale;
mod stops;
mod support;
mod sweep_coverage;
