//! What the threads of a block do together: reductions, scans, votes, and writes to shared memory.

use core::marker::PhantomData;
use core::mem;

use crate::barrier::Barrier;
use crate::meeting::Tag;
use crate::phased::{PhasedArrays, Readable};
use crate::{block_threads, platform, warp};

/// The block that a thread belongs to. It is a parameter of the kernel, but no argument of the
/// launch, which stays safe.
///
/// Every thread of the block must make the same calls in the same order. If one has ended or makes
/// another call, the others panic at theirs. So a thread with no work does not return early, but
/// brings a value that changes nothing.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// fn largest(mut block: ThreadBlock, values: &[u32], mut most: OutValue<u32, ByBlock>) {
///     let own = values.get(global_index()).copied().unwrap_or(0);
///     most.set(block.reduce(own, u32::max));
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (values, mut most) = (gpu.buffer_from_slice(&[3, 9, 4, 1, 5])?, gpu.zeroed(2)?);
/// largest::load_on(&gpu)?.launch(simt::LaunchParams::new(2, 3), (&values, &mut most))?;
/// assert_eq!(most.to_vec()?, [9, 5]);
/// # Ok::<(), simt::Error>(())
/// ```
#[doc(alias = "thread_block", alias = "BlockReduce", alias = "BlockScan")]
#[derive(Debug)]
pub struct ThreadBlock<'a> {
    barrier: Barrier,
    /// Whether a call has begun and not ended. Only a panic that the CPU catches leaves it so.
    is_in_call: bool,
    borrow: PhantomData<&'a ()>,
}

impl ThreadBlock<'_> {
    /// Returns a block in which no other thread takes part, for calling a kernel as a plain
    /// function. Inside a launch, its calls panic.
    #[cfg(any(unix, windows))]
    pub fn alone() -> Self {
        Self::new(Barrier::ALONE)
    }

    #[inline]
    pub(crate) fn new(barrier: Barrier) -> Self {
        Self { barrier, is_in_call: false, borrow: PhantomData }
    }

    /// Returns the values of all threads, put together by an associative and commutative `combine`.
    /// Each thread gets the same result.
    #[inline]
    #[track_caller]
    pub fn reduce<T: Copy + 'static>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let mut total = warp::reduce(value, &combine);
        self.gather(total, |warp, theirs| {
            total = if warp == 0 { theirs } else { combine(total, theirs) };
        });
        total
    }

    /// Returns the values of the threads up to and including this one, put together in the order of
    /// [`thread_rank`](crate::thread_rank) by an associative `combine`.
    #[doc(alias = "inclusive_scan", alias = "prefix_sum")]
    #[inline]
    #[track_caller]
    pub fn scan<T: Copy + 'static>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let in_warp = warp::scan(value, &combine);
        self.before_warp(in_warp, &combine).map_or(in_warp, |before| combine(before, in_warp))
    }

    /// As [`scan`](Self::scan), but it starts from `first` and leaves this thread's value out.
    #[inline]
    #[track_caller]
    pub fn exclusive_scan<T: Copy + 'static>(
        &mut self,
        value: T,
        first: T,
        combine: impl Fn(T, T) -> T,
    ) -> T {
        let in_warp = warp::scan(value, &combine);
        let before = [self.before_warp(in_warp, &combine), warp::previous(in_warp)];
        before.into_iter().flatten().fold(first, combine)
    }

    /// Returns the `value` of the thread whose [`thread_rank`](crate::thread_rank) is `rank`.
    ///
    /// # Panics
    ///
    /// If there is no such thread, or the threads name different ones.
    #[inline]
    #[track_caller]
    pub fn broadcast<T: Copy + 'static>(&mut self, value: T, rank: usize) -> T {
        let threads = block_threads();
        assert!(rank < threads, "a block of {threads} threads has no thread {rank}");
        let (rank, mut is_agreed) = (rank as u32, true);
        let mut found = warp::shuffle(value, rank);
        self.gather((found, rank), |warp, (theirs, their_rank)| {
            is_agreed &= their_rank == rank;
            if warp == (rank / warp::size()) as usize {
                found = theirs;
            }
        });
        assert!(is_agreed, "the threads of the block broadcast from different ranks");
        found
    }

    /// Returns how many threads pass `true`.
    #[doc(alias = "__syncthreads_count", alias = "vote")]
    #[inline]
    #[track_caller]
    pub fn count(&mut self, vote: bool) -> usize {
        self.reduce(u32::from(vote), |a, b| a + b) as usize
    }

    /// Returns whether any thread passes `true`.
    #[doc(alias = "__syncthreads_or")]
    #[inline]
    #[track_caller]
    pub fn any(&mut self, vote: bool) -> bool {
        self.count(vote) != 0
    }

    /// Returns whether every thread passes `true`.
    #[doc(alias = "__syncthreads_and")]
    #[inline]
    #[track_caller]
    pub fn all(&mut self, vote: bool) -> bool {
        !self.any(!vote)
    }

    /// Runs a phase in which the block writes a [`Phased`](crate::Phased) array, or a tuple of them.
    /// `write` gets a [`Writer`](crate::Writer) for each, and may read any other array.
    ///
    /// The phase begins once no thread reads these arrays any more, and the call returns once all
    /// have written. That takes two barriers, or one for arrays that cannot be read yet.
    #[doc(alias = "__syncthreads")]
    #[inline]
    #[track_caller]
    pub fn write<A: PhasedArrays, R>(
        &mut self,
        mut arrays: A,
        write: impl FnOnce(A::Writers<'_>) -> R,
    ) -> R {
        self.phase(&mut arrays, 0, write)
    }

    /// Runs a phase that reads the arrays of `now` and writes those of `next`, and then swaps them.
    /// So `now` has what was written, and `next` cannot be read until it is written again.
    ///
    /// In a loop that takes one barrier for each round, where [`write`](Self::write) takes two. The
    /// two sides must have one lifetime, which a `let` gives them.
    ///
    /// ```
    /// use simt_kernel::prelude::*;
    ///
    /// /// Computes row `n` of Pascal's triangle.
    /// #[kernel]
    /// fn pascal(
    ///     mut block: ThreadBlock,
    ///     n: u32,
    ///     mut row: Out<u32>,
    ///     even: Phased<[u32; 32]>,
    ///     odd: Phased<[u32; 32]>,
    /// ) {
    ///     let (mut now, mut next) = (even, odd);
    ///     block.write(&mut now, |now| now.set(0, 1));
    ///     for _ in 0..n {
    ///         block.double_buffer(&mut now, &mut next, |now, next| {
    ///             next.fill(|i| now[i] + now[(i + 31) % 32]);
    ///         });
    ///     }
    ///     row.iter_mut().for_each(|(i, element)| *element = now[i]);
    /// }
    ///
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
    /// let mut row = gpu.zeroed(5)?;
    /// pascal::load_on(&gpu)?.launch(simt::LaunchParams::new(1, 32), (4, &mut row))?;
    /// assert_eq!(row.to_vec()?, [1, 4, 6, 4, 1]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[doc(alias = "ping_pong", alias = "pipeline")]
    #[inline]
    #[track_caller]
    pub fn double_buffer<A: PhasedArrays, R>(
        &mut self,
        mut now: A,
        mut next: A,
        step: impl FnOnce(A::Readers<'_>, A::Writers<'_>) -> R,
    ) -> R {
        let result = self.phase(&mut next, now.bits(), |next| {
            // SAFETY: `step` takes any lifetime, so the readers cannot outlive its call.
            let result = step(unsafe { now.readers() }, next);
            now.set_readable(Readable(false));
            result
        });
        now.swap(&mut next);
        result
    }

    /// Runs a phase that writes `arrays`. Its barriers also make sure that all threads name the same
    /// `spent` arrays, which `write` must make unreadable.
    #[inline]
    #[track_caller]
    fn phase<A: PhasedArrays, R>(
        &mut self,
        arrays: &mut A,
        spent: u32,
        write: impl FnOnce(A::Writers<'_>) -> R,
    ) -> R {
        let subject = u64::from(spent << 16 | arrays.bits()) << 1;
        self.begin();
        if arrays.set_readable(Readable(false)) {
            // SAFETY: `begin` showed that no call has panicked.
            unsafe { self.barrier.wait(Tag::about(subject), || {}) };
        }
        // SAFETY: no thread can read the arrays, since they are unreadable for all, or all have come
        // here with them borrowed exclusively. None can until all have passed the next barrier.
        let result = write(unsafe { arrays.writers() });
        // SAFETY: as above.
        unsafe { self.barrier.wait(Tag::about(subject | 1), platform::finish_copies) };
        arrays.set_readable(Readable(true));
        self.is_in_call = false;
        result
    }

    /// Returns the values of all earlier warps put together, given a warp's scan.
    #[inline]
    #[track_caller]
    fn before_warp<T: Copy + 'static>(
        &mut self,
        scan: T,
        combine: impl Fn(T, T) -> T,
    ) -> Option<T> {
        let mut before = None;
        self.gather(warp::shuffle(scan, warp::lanes() - 1), |warp, theirs| {
            if warp < warp::index() {
                before = Some(before.map_or(theirs, |before| combine(before, theirs)));
            }
        });
        before
    }

    #[inline]
    #[track_caller]
    fn gather<T: Copy + 'static>(&mut self, value: T, each: impl FnMut(usize, T)) {
        self.begin();
        // SAFETY: `begin` showed that no call has panicked.
        unsafe { self.barrier.gather(value, each) };
        self.is_in_call = false;
    }

    #[inline]
    #[track_caller]
    fn begin(&mut self) {
        #[cfg(any(unix, windows))]
        if self.barrier.is_alone() {
            assert!(!platform::is_launched(), "this is not the launch's `ThreadBlock`");
        }
        let has_panicked = mem::replace(&mut self.is_in_call, true) && cfg!(panic = "unwind");
        assert!(!has_panicked, "an earlier call of this block has panicked");
    }
}
