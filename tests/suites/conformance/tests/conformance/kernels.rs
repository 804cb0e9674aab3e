//! Checked signatures, and every way to pass arguments.

use simt::*;
use simt_test_conformance::{Affine, Quad};

use crate::fixture::{fixture, refused};

fn one_thread() -> LaunchParams<'static> {
    LaunchParams::new(1, 1)
}

#[test]
fn saxpy_is_right_for_any_length() {
    let gpu = fixture();
    for len in [1, 255, 256, 257, 100_003] {
        let xs: Vec<f32> = (0..len).map(|i| i as f32).collect();
        let (x, mut y) = (gpu.buffer_from_slice(&xs).unwrap(), gpu.zeroed::<f32>(len + 1).unwrap());
        for params in
            [LaunchParams::for_elements(len), gpu.kernels.saxpy.params_for_elements(len).unwrap()]
        {
            unsafe { gpu.kernels.saxpy(params, len as u32, 2.0, &x, &mut y) }.unwrap();
        }
        assert!(y.to_vec().unwrap().into_iter().eq(xs.iter().map(|x| 4.0 * x).chain([0.0])));
    }
}

#[test]
fn every_thread_of_a_three_dimensional_grid_runs_once() {
    let gpu = fixture();
    let mut out = gpu.words(&[u32::MAX; 24 * 30]);
    let params = LaunchParams { blocks: (2, 3, 4), threads: (5, 2, 3), ..Default::default() };
    unsafe { gpu.kernel::<(*mut u32,)>("coordinates").launch(params, (&mut out,)) }.unwrap();
    let place =
        |index: u32, x: u32, y: u32| (index / x / y) << 8 | (index / x % y) << 4 | (index % x);
    let expected =
        (0..24 * 30).map(|index| place(index / 30, 2, 3) << 12 | place(index % 30, 5, 2));
    assert!(out.to_vec().unwrap().into_iter().eq(expected));
}

#[test]
fn padded_values_and_structs_arrive_whole() {
    let gpu = fixture();
    let mut out = gpu.zeroed::<f64>(5).unwrap();
    let padded = gpu.kernel::<(u8, f64, i16, i32, bool, *mut f64)>("padded");
    unsafe { padded.launch(one_thread(), (200, 0.5, -3, -70_000, true, &mut out)) }.unwrap();
    assert_eq!(out.to_vec().unwrap(), [200.0, 0.5, -3.0, -70_000.0, 1.0]);

    let affine = Affine { scale: 2.5, offsets: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 6.0], count: 7 };
    let quad = Quad { values: [0.0, 0.0, 0.0, 8.0] };
    let by_value = gpu.kernel::<(i8, Affine, Quad, *mut f64)>("by_value");
    unsafe { by_value.launch(one_thread(), (-1, affine, quad, &mut out)) }.unwrap();
    assert_eq!(out.to_vec().unwrap(), [-1.0, 2.5, 6.0, 7.0, 8.0]);

    let mut args = KernelArgs::new();
    args.value(-2i8).value(affine).value(quad).write(&mut out);
    unsafe { gpu.kernel::<Untyped>("by_value").launch(one_thread(), &args) }.unwrap();
    drop(args);
    assert_eq!(out.to_vec().unwrap(), [-2.0, 2.5, 6.0, 7.0, 8.0]);
}

#[test]
#[rustfmt::skip]
fn a_tuple_has_from_none_to_twenty_four_parameters() {
    type U = u32;
    let gpu = fixture();
    unsafe { gpu.kernel::<()>("nothing").launch(one_thread(), ()) }.unwrap();
    let longest = gpu.kernel::<(*mut U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U, U)>("longest_tuple");
    let mut out = gpu.words(&[0; 23]);
    let args = (&mut out, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23);
    unsafe { longest.launch(one_thread(), args) }.unwrap();
    assert!(out.to_vec().unwrap().into_iter().eq(1..24));
}

#[test]
fn a_pointer_parameter_takes_buffers_views_pointers_and_none() {
    let gpu = fixture();
    let is_null = gpu.kernel::<(*const u32, *mut u32)>("is_null");
    let (mut data, mut out) = (gpu.words(&[0]), gpu.words(&[9; 7]));
    unsafe {
        launch!(is_null, 1, 1, 0, None, None, &mut out).unwrap();
        launch!(is_null, 1, 1, 0, None, std::ptr::null::<u32>(), out.slice_mut(1..).unwrap())
            .unwrap();
        launch!(is_null, 1, 1, 0, None, Some(&data), &mut out.slice_mut(2..).unwrap()).unwrap();
        launch!(is_null, 1, 1, 0, None, &mut data, &out.slice(3..).unwrap()).unwrap();
        launch!(is_null, 1, 1, 0, None, data.as_slice(), &out.owned_slice(4..).unwrap()).unwrap();
        launch!(is_null, 1, 1, 0, None, data.as_mut_ptr(), out.as_mut_ptr().wrapping_add(5))
            .unwrap();
    }
    assert_eq!(out.to_vec().unwrap(), [1, 1, 0, 0, 0, 0, 9]);
}

#[test]
fn a_wrong_tuple_is_refused_with_both_layouts() {
    let gpu = fixture();
    assert!(gpu.kernels.saxpy.is_checked());
    assert_eq!(
        Kernel::<(u32, f64, *const f32, *mut f32)>::new(&gpu.module, "saxpy")
            .unwrap_err()
            .to_string(),
        "the parameters given for `saxpy` are not its own: parameter 1 (counted from 0) is 4 bytes \
         at offset 4 in the kernel and 8 bytes at offset 8 as given; as size@offset, the kernel \
         takes (4@0, 4@4, 8@8, 8@16) and was given (4@0, 8@8, 8@16, 8@24)"
    );
    let module = &gpu.module;
    refused!(
        Kernel::<(u32, f32, *const f32)>::new(module, "saxpy"),
        SignatureMismatch,
        "parameter 3",
        "absent as given"
    );
    refused!(Kernel::<(u8,)>::new(module, "nothing"), SignatureMismatch, "absent in the kernel");
    refused!(
        Kernel::<(u8, [u8; 8], i16, i32, bool, *mut f64)>::new(module, "padded"),
        SignatureMismatch,
        "offset 1"
    );
}

#[test]
fn an_unknown_name_lists_the_names_there_are() {
    let gpu = fixture();
    refused!(
        Kernel::<()>::new(&gpu.module, "saxpi"),
        InvalidKernelName,
        "\"saxpi\"",
        "reverse, saxpy, slow_add"
    );
    refused!(Kernel::<()>::new(&gpu.module, "nothing\0"), InvalidKernelName, "NUL");
    let unnamed = Kernel::<()>::new(&gpu.module, "").unwrap_err();
    assert_eq!(format!("{unnamed:?}"), format!("InvalidKernelName: {unnamed}"));
}

#[test]
fn built_arguments_are_checked_as_tuples_are() {
    let gpu = fixture();
    let (longest, mut out) = (gpu.kernel::<Untyped>("longest_tuple"), gpu.words(&[0; 23]));
    let mut args = KernelArgs::new();
    args.write(&mut out);
    for value in 1..23u32 {
        args.value(value);
    }
    refused!(unsafe { longest.launch(one_thread(), &args) }, SignatureMismatch, "parameter 23");
    refused!(unsafe { longest.launch(one_thread(), args.clone().value(23u64)) }, SignatureMismatch);
    unsafe { longest.launch(one_thread(), args.value(23u32)) }.unwrap();
    refused!(
        unsafe { longest.launch(one_thread(), args.value(24u32)) },
        SignatureMismatch,
        "parameter 24"
    );
    drop(args);
    assert!(out.to_vec().unwrap().into_iter().eq(1..24));
}

#[test]
fn packed_arguments_are_checked_by_their_length() {
    let gpu = fixture();
    let (reverse, mut data) = (gpu.kernel::<Untyped>("reverse"), gpu.words(&[1, 2, 3]));
    let (used, params) = (BufferUse::write(&mut data), one_thread().with_shared_mem(12));
    let bytes = [3, used.as_ptr() as u64, 0].map(u64::to_le_bytes).concat();
    for len in [12, 17] {
        refused!(
            unsafe { reverse.launch(params, &KernelArgs::packed(&bytes[..len])) },
            InvalidLaunch,
            "parameters 16"
        );
    }
    unsafe { reverse.launch(params, KernelArgs::packed(&bytes[..16]).declare(used)) }.unwrap();
    assert_eq!(data.to_vec().unwrap(), [3, 2, 1]);
}
