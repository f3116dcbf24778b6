//! A call from Rust uses its session's threads and no others. This test is alone in its process, since it
//! looks at rayon's global pool.

use whisk::{Options, Session, Type};

#[test]
fn large_work_leaves_the_global_pool_unstarted() {
    let x: Vec<f64> = (0..400_000).rev().map(f64::from).collect();
    let work = "|x| sum(2.0 * x) + sort(x)[1] + argsort(x[..2000])[0] + (reshape(x, 2000, 200) @ ones(200, 200))[0, 0]";
    let wanted = 2.0 * x.iter().sum::<f64>() + 1.0 + 1999.0 + x[..200].iter().sum::<f64>();
    for threads in [3, 1, 2, 4] {
        let options = Options { threads: Some(threads), ..Options::default() };
        let function = Session::new(options, std::io::sink()).unwrap().function(work, &[Type::floats(1)]);
        assert_eq!(function.unwrap().call(&[(&x).into()]).unwrap().float().unwrap(), wanted);
    }
    assert!(rayon::ThreadPoolBuilder::new().build_global().is_ok());
}
