fn main() -> Result<(), lanefuse_aot::Error> {
    lanefuse_aot::build("kernels.fuse")
}
