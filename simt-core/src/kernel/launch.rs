//! Launching: every limit is checked here, before the driver sees the launch.

use std::cell::Cell;
use std::ffi::c_void;
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use simt_abi::Dim3;
use simt_types::errors;
use smallvec::SmallVec;

use super::Function;
use super::function::Code;
use crate::driver::{Bounds, Driver, DriverResult, FunctionHandle, Launch, StreamHandle};
use crate::enqueue::{Reporter, Stream, Work};
use crate::memory::Use;
use crate::{Error, Result, panics};

/// A launch, apart from its kernel and arguments.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'a> {
    /// The blocks in the grid.
    pub blocks: Dim3,
    /// The threads in a block.
    pub threads: Dim3,
    /// Each block's dynamic shared memory.
    pub shared_bytes: u32,
    /// Where it runs; the default stream if none.
    pub stream: Option<&'a Stream>,
}

#[inline]
fn axes(dim: Dim3) -> [u32; 3] {
    [dim.x, dim.y, dim.z]
}

#[inline]
fn volume(dim: Dim3) -> u64 {
    (u64::from(dim.x) * u64::from(dim.y)).saturating_mul(u64::from(dim.z))
}

/// The limit that a launch breaks.
#[derive(Clone, Copy)]
enum Violation {
    EmptyBlock,
    BlockThreads,
    BlockAxis(usize),
    GridAxis(usize),
    GridThreads(usize),
    RequiredBlock(Dim3),
    SharedBytes,
}

/// The limits within which a launch needs no other check and no other call. They are tighter than
/// the real limits wherever that makes them quicker to test. The default admits nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct FastPathLimits {
    blocks: [u32; 3],
    threads: [u32; 3],
    block_volume: u32,
    shared_bytes: u32,
}

impl FastPathLimits {
    pub fn of(code: &Code) -> Self {
        let limits = &code.device.properties;
        let has_one_block_shape = code.info.as_ref().is_some_and(|i| i.required_block.is_some());
        let needs_more_calls =
            code.launcher.is_some() || code.device.sync_launches || code.device.is_checked;
        if has_one_block_shape || needs_more_calls {
            return Self::default();
        }
        let blocks_of_any_size = limits.max_grid_threads / u64::from(code.max_threads.max(1));
        let blocks_of_any_size = u32::try_from(blocks_of_any_size).unwrap_or(u32::MAX);
        Self {
            blocks: axes(limits.max_grid).map(|blocks| blocks.min(blocks_of_any_size)),
            // Three of these multiply to less than 2⁶⁴.
            threads: axes(limits.max_block).map(|threads| threads.min(1 << 16)),
            block_volume: code.max_threads,
            shared_bytes: code.allowed_shared_bytes.load(Ordering::Acquire),
        }
    }

    #[inline]
    fn admits(&self, shape: &Shape<'_>) -> bool {
        let within = |dim, limits: [u32; 3]| {
            (0..3).all(|axis| axes(dim)[axis].wrapping_sub(1) < limits[axis])
        };
        within(shape.blocks, self.blocks)
            && within(shape.threads, self.threads)
            && axes(shape.threads).map(u64::from).iter().product::<u64>()
                <= self.block_volume.into()
            && shape.shared_bytes <= self.shared_bytes
    }
}

impl Shape<'_> {
    #[inline]
    pub(super) fn of(&self, function: FunctionHandle, args: &mut [*mut c_void]) -> Launch {
        // Copied whole, the axes would be loaded across two of the caller's stores, which stalls.
        let copy = |dim: &Dim3| Dim3::new(dim.x, dim.y, dim.z);
        Launch {
            function,
            blocks: copy(&self.blocks),
            threads: copy(&self.threads),
            shared_bytes: self.shared_bytes,
            args: args.as_mut_ptr(),
            bounds: None,
        }
    }
}

/// The action that fails if a launch does.
impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "launch `{}`", self.name)
    }
}

impl Function {
    /// Enqueues the kernel.
    ///
    /// # Safety
    ///
    /// `args` must point to a value for each parameter, and the kernel must be sound to run on them.
    pub unsafe fn launch(
        &self,
        shape: &Shape<'_>,
        args: &mut [*mut c_void],
        uses: &[Use<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.try_launch(shape, args, uses).or_else(|e| self.launch_again(e, shape, args, uses))
        }
    }

    /// Tries once more if the launch found no memory. A driver allocates a kernel's local memory, and
    /// may load its code, only at a launch.
    ///
    /// # Safety
    ///
    /// As for `launch`.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn launch_again(
        &self,
        error: Error,
        shape: &Shape<'_>,
        args: &mut [*mut c_void],
        uses: &[Use<'_>],
    ) -> Result<()> {
        if !self.code.device.make_room_after(&error) {
            return Err(error);
        }
        // SAFETY: the caller's promise.
        unsafe { self.check_and_launch(shape, args, uses, None) }
    }

    /// # Safety
    ///
    /// As for `launch`.
    #[inline(always)]
    unsafe fn try_launch(
        &self,
        shape: &Shape<'_>,
        args: &mut [*mut c_void],
        uses: &[Use<'_>],
    ) -> Result<()> {
        let code = &*self.code;
        let work = &self.work(shape);
        if !self.is_plain(&code.fast_path, shape, work) {
            // SAFETY: the caller's promise.
            return unsafe { self.check_and_launch(shape, args, uses, None) };
        }
        let launch = &shape.of(code.handle, args);
        code.device.check_buffers(uses)?;
        code.device.submit(work, uses, move |driver, stream| {
            code.device.context.note_launch(code.name);
            // SAFETY: the shape is within the limits, and the caller vouches for the arguments.
            unsafe { driver.launch(launch, stream) }
        })
    }

    /// # Safety
    ///
    /// As for `launch`. With `status`, the kernel has one more parameter, which that fills.
    #[inline(never)]
    pub(super) unsafe fn check_and_launch(
        &self,
        shape: &Shape<'_>,
        args: &mut [*mut c_void],
        uses: &[Use<'_>],
        status: Option<&Reporter>,
    ) -> Result<()> {
        let reporter = status.or(self.code.reporter());
        let (device, work) = (&*self.code.device, self.work(shape));
        if let Some(violation) = self.violation(shape) {
            return Err(self.refuse(self.explain(violation, shape)));
        }
        if axes(shape.blocks).contains(&0) {
            device.check_buffers(uses)?;
            device.check_work(&work)?;
            work.capture(device).inspect(|capture| capture.add_empty_launch());
            return Ok(());
        }
        self.allow_shared(shape.shared_bytes)?;
        self.check_grouping(shape)?;
        let bounds = self.bounds(shape, uses);
        let function = self.entry_point(shape, uses);
        let call = |args: &mut [*mut c_void], driver: &dyn Driver, stream| {
            device.context.note_launch(self.code.name);
            let bounds = bounds.as_deref().map(NonNull::from);
            let launch = Launch { bounds, ..shape.of(function, args) };
            // SAFETY: the shape is within the limits, and the caller vouches for the arguments.
            unsafe { self.launch_any_way(driver, &launch, stream) }
        };
        if work.is_captured(device)
            && let Some(capture) = work.capture(device)
        {
            let call = |args: &mut [_], stream| call(args, device.context.driver(), stream);
            // SAFETY: the caller's promise.
            return unsafe { self.capture(&capture, shape, args, (uses, reporter), call) };
        }
        if let Some(reporter) = reporter {
            // A driver reads no more arguments than the kernel has parameters.
            let (hidden, mut all) = (Cell::new(0), SmallVec::<[_; 32]>::from_slice(args));
            all.push(hidden.as_ptr().cast());
            reporter
                .enqueue(device, (&work, uses), &hidden, |d, stream| call(&mut all, d, stream))?;
        } else {
            device.enqueue(&work, uses, |driver, stream| call(args, driver, stream))?;
        }
        if device.sync_launches { self.sync_after_launch(&work) } else { Ok(()) }
    }

    /// Returns whether the launch needs no other check, and no call but the usual one.
    #[inline(always)]
    pub(super) fn is_plain(
        &self,
        limits: &FastPathLimits,
        shape: &Shape<'_>,
        work: &Work<'_>,
    ) -> bool {
        !self.cooperative
            && self.cluster.is_none()
            && limits.admits(shape)
            && !work.is_captured(&self.code.device)
    }

    #[inline]
    pub(super) fn work<'a>(&'a self, shape: &Shape<'a>) -> Work<'a> {
        Work::new(&*self.code, shape.stream)
    }

    /// Returns what the launch may touch, if the device is checked.
    #[inline]
    pub(super) fn bounds(&self, shape: &Shape<'_>, uses: &[Use<'_>]) -> Option<Box<Bounds>> {
        let device = self.device();
        let of_uses = || Bounds::of(self.code.name, uses, self.work(shape).is_captured(device));
        device.is_checked.then(|| Box::new(of_uses()))
    }

    fn violation(&self, shape: &Shape<'_>) -> Option<Violation> {
        let (code, limits) = (&*self.code, &self.code.device.properties);
        match volume(shape.threads) {
            0 => return Some(Violation::EmptyBlock),
            count if count > u64::from(code.max_threads) => return Some(Violation::BlockThreads),
            _ => {}
        }
        for axis in 0..3 {
            let (blocks, threads) = (axes(shape.blocks)[axis], axes(shape.threads)[axis]);
            if threads > axes(limits.max_block)[axis] {
                return Some(Violation::BlockAxis(axis));
            } else if u64::from(blocks) * u64::from(threads) > limits.max_grid_threads {
                return Some(Violation::GridThreads(axis));
            } else if blocks > axes(limits.max_grid)[axis] {
                return Some(Violation::GridAxis(axis));
            }
        }
        if shape.shared_bytes > code.max_shared_bytes {
            return Some(Violation::SharedBytes);
        }
        let required = code.info.as_ref().and_then(|info| info.required_block);
        required.filter(|&required| required != shape.threads).map(Violation::RequiredBlock)
    }

    #[cold]
    fn explain(&self, violation: Violation, shape: &Shape<'_>) -> String {
        let (code, limits) = (&*self.code, &self.code.device.properties);
        let Shape { blocks, threads, shared_bytes, .. } = *shape;
        let name = |axis: usize| ["x", "y", "z"][axis];
        for (what, extents) in [("blocks", blocks), ("threads", threads)] {
            if let Some(axis) = axes(extents).iter().position(|&extent| extent == u32::MAX) {
                let most = if what == "blocks" { limits.max_grid } else { limits.max_block };
                let (name, limit) = (name(axis), axes(most)[axis]);
                return format!(
                    "the number of {what} along {name} is negative, or {} or more, and the limit is {limit}",
                    u32::MAX
                );
            }
        }
        match violation {
            Violation::EmptyBlock => format!("a {threads} block has no threads; set `threads`"),
            Violation::BlockThreads => {
                let (count, limit) = (volume(threads), code.max_threads);
                let whose =
                    if limit < limits.max_threads_per_block { "this kernel's" } else { "the" };
                format!(
                    "a {threads} block has {count} threads and {whose} limit is {limit}; use a smaller block"
                )
            }
            Violation::BlockAxis(axis) => {
                let (name, limit) = (name(axis), axes(limits.max_block)[axis]);
                format!("a {threads} block is over the limit of {limit} threads along {name}")
            }
            Violation::GridAxis(axis) => {
                let (name, limit) = (name(axis), axes(limits.max_grid)[axis]);
                format!(
                    "a {blocks} grid is over the limit of {limit} blocks along {name}; let each thread do more"
                )
            }
            Violation::GridThreads(axis) => {
                let count = u64::from(axes(blocks)[axis]) * u64::from(axes(threads)[axis]);
                let (name, limit) = (name(axis), limits.max_grid_threads);
                format!(
                    "the grid has {count} threads along {name} and the limit is {limit}; let each thread do more"
                )
            }
            Violation::RequiredBlock(required) => {
                format!("the block is {threads} and the kernel was compiled for exactly {required}")
            }
            Violation::SharedBytes => {
                let limit = code.max_shared_bytes;
                format!(
                    "it asks for {shared_bytes} bytes of dynamic shared memory and the limit is {limit}"
                )
            }
        }
    }

    #[cold]
    pub(super) fn refuse(&self, reason: String) -> Error {
        errors::invalid_launch(self.name().to_owned(), self.device().to_string(), reason)
    }

    /// Asks the driver for more dynamic shared memory, if this much needs it.
    #[inline]
    pub(super) fn allow_shared(&self, bytes: u32) -> Result<()> {
        let code = &*self.code;
        if bytes > code.allowed_shared_bytes.load(Ordering::Acquire) {
            // The setting is shared by every handle to the kernel, so all ask for the most.
            code.device.context.call(&"raise a kernel's shared memory", |driver| {
                // SAFETY: `self` keeps the function's module loaded.
                unsafe { driver.allow_shared_bytes(code.handle, code.max_shared_bytes) }
            })?;
            code.allowed_shared_bytes.store(code.max_shared_bytes, Ordering::Release);
        }
        Ok(())
    }

    fn check_grouping(&self, shape: &Shape<'_>) -> Result<()> {
        let (device, blocks) = (self.device(), shape.blocks);
        if let Some(cluster) = self.cluster {
            self.driver_handle("launch in clusters")?;
            if !device.properties.cluster_launch {
                return Err(device.unsupported("launch in clusters", "it has none"));
            }
            let divides = |(blocks, cluster): (u32, u32)| blocks.is_multiple_of(cluster);
            if !axes(blocks).into_iter().zip(axes(cluster)).all(divides) {
                return Err(self.refuse(format!("a {blocks} grid is not whole {cluster} clusters")));
            }
        }
        if self.cooperative {
            if !device.properties.cooperative_launch {
                return Err(device.unsupported("launch cooperatively", "it has no such launches"));
            }
            let each = self.occupancy(volume(shape.threads) as u32, shape.shared_bytes)?;
            let limit = u64::from(each) * u64::from(device.properties.multiprocessors);
            let count = volume(blocks);
            if count > limit {
                let reason =
                    format!("{count} cooperative blocks must run at once and only {limit} fit");
                return Err(self.refuse(reason));
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Driver::launch`], after `check_grouping`.
    unsafe fn launch_any_way(
        &self,
        driver: &dyn Driver,
        launch: &Launch,
        stream: StreamHandle,
    ) -> DriverResult {
        if let Some(launcher) = self.code.launcher {
            let Launch { function, blocks, threads, shared_bytes, args, .. } = *launch;
            let shared_bytes = shared_bytes as usize;
            // SAFETY: whoever made the function vouched that the launcher takes it.
            return match unsafe {
                launcher(function.as_ptr(), blocks, threads, args, shared_bytes, stream.as_ptr())
            } {
                0 => Ok(()),
                code => {
                    Err(driver
                        .failure(driver.quirks().linked_launch_call.unwrap_or_default(), code))
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.cluster {
                Some(cluster) => driver.launch_clusters(launch, cluster, self.cooperative, stream),
                None if self.cooperative => driver.launch_cooperative(launch, stream),
                None => driver.launch(launch, stream),
            }
        }
    }

    #[cold]
    fn sync_after_launch(&self, work: &Work<'_>) -> Result<()> {
        let device = self.device();
        let timeline = device.timeline_of(work.stream);
        let (stream, tail) = (timeline.raw_stream().handle, timeline.tail());
        let action = format_args!("finish `{}`", self.name());
        // SAFETY: the launch's borrow keeps the stream alive.
        let sync = || device.context.call(&action, |driver| unsafe { driver.sync_stream(stream) });
        device.wait("wait for a launch", sync)?;
        timeline.set_finished(tail);
        panics::check_stream(timeline, tail)
    }
}
