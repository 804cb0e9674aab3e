//! Translates the contract's virtual memory into calls to `libcuda`.

use simt_core::driver::{Address, DriverResult, VirtualMemory};
use simt_core::vendor::VendorApi;

use crate::driver::Cuda;
use crate::sys::*;

impl Cuda {
    fn location(&self, index: i32) -> DriverResult<CUmemLocation> {
        Ok(CUmemLocation { _type: CU_MEM_LOCATION_TYPE_DEVICE, id: self.device(index)? })
    }

    /// Describes memory like that of `cuMemAlloc`, which network cards can reach too.
    fn device_memory(&self, index: i32) -> DriverResult<CUmemAllocationProp> {
        let has_rdma =
            self.number(index, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)? != 0;
        Ok(CUmemAllocationProp {
            _type: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: self.location(index)?,
            allocFlags: [0, has_rdma.into(), 0, 0, 0, 0, 0, 0],
            ..Default::default()
        })
    }
}

// SAFETY: each method makes the calls that NVIDIA documents to do what the contract says.
unsafe impl VirtualMemory for Cuda {
    fn granule(&self, index: i32) -> DriverResult<Option<usize>> {
        if self.number(index, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)? == 0 {
            return Ok(None);
        }
        let (mut bytes, memory) = (0, self.device_memory(index)?);
        // SAFETY: the call only writes `bytes`.
        unsafe {
            self.call(&self.symbols.cuMemGetAllocationGranularity, |f| {
                f(&mut bytes, &memory, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)
            })
        }?;
        Ok(Some(bytes))
    }

    unsafe fn reserve(&self, bytes: usize, align: usize) -> DriverResult<Address> {
        let (mut address, anywhere) = (Address(0), Address(0));
        // SAFETY: the call only writes `address`.
        unsafe {
            self.call(&self.symbols.cuMemAddressReserve, |f| {
                f(&mut address, bytes, align, anywhere, 0)
            })
        }
        .map(|()| address)
    }

    unsafe fn unreserve(&self, address: Address, bytes: usize) -> DriverResult {
        // SAFETY: the caller's range is one whole reservation.
        unsafe { self.call(&self.symbols.cuMemAddressFree, |f| f(address, bytes)) }
    }

    unsafe fn map(
        &self,
        address: Address,
        bytes: usize,
        index: i32,
        peers: &[i32],
    ) -> DriverResult {
        let access = |&index: &i32| {
            let flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            self.location(index).map(|location| CUmemAccessDesc { location, flags })
        };
        let users = [index].iter().chain(peers).map(access).collect::<DriverResult<Vec<_>>>()?;
        let (mut handle, memory) = (0, self.device_memory(index)?);
        // SAFETY: the caller's range is reserved and not mapped, and the handle is released once.
        unsafe {
            self.call(&self.symbols.cuMemCreate, |f| f(&mut handle, bytes, &memory, 0))?;
            let mapped = self.call(&self.symbols.cuMemMap, |f| f(address, bytes, 0, handle, 0));
            // From here on only the mapping keeps the memory.
            let released = self.call(&self.symbols.cuMemRelease, |f| f(handle));
            mapped?;
            let opened = released.and_then(|()| {
                self.call(&self.symbols.cuMemSetAccess, |f| {
                    f(address, bytes, users.as_ptr(), users.len())
                })
            });
            opened.inspect_err(|_| drop(self.unmap(address, bytes)))
        }
    }

    unsafe fn unmap(&self, address: Address, bytes: usize) -> DriverResult {
        // SAFETY: the caller's range is one whole mapping, which nothing uses.
        unsafe { self.call(&self.symbols.cuMemUnmap, |f| f(address, bytes)) }
    }
}
