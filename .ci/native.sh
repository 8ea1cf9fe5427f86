# Sets up what the cargo features `tflitec` and `xla-crate` build against. Source it after setup.sh.

NATIVE=$CACHE/native

# Makes the header files that tflitec expects, in the folder $1. One is ours, and the others are empty.
lay_out_tflite_headers() {
  apt-get -qq install -y --no-install-recommends libclang-14-dev libssl-dev pkg-config
  local name
  for name in lite/{builtin_ops,core/async/c/types,core/c/{c_api,c_api_types,common,operator},c/c_api} \
    compiler/mlir/lite/core/c/tflite_types; do
    install -D /dev/null "$1/tensorflow/$name.h"
  done
  cp frontends/c/include/tensorflow/lite/c/c_api.h "$1/tensorflow/lite/c"
  export TFLITEC_HEADER_DIR=$1
}

# tflitec is written for TensorFlow Lite 2.19. It gets the library of 2.9, which has all the functions that edgerun calls.
set_up_tflitec() {
  local library
  library=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/edgerun_backends
  lay_out_tflite_headers "$NATIVE/tflite"
  export TFLITEC_PREBUILT_PATH=$library/libtensorflowlite_c.so LD_LIBRARY_PATH=$library
}

# The same, with the libedgerun.so in the folder $1.
set_up_tflitec_on_edgerun() {
  lay_out_tflite_headers "$NATIVE/tflite"
  LD_LIBRARY_PATH=$(realpath "$1")
  export TFLITEC_PREBUILT_PATH=$LD_LIBRARY_PATH/libedgerun.so LD_LIBRARY_PATH
}

# No package has the xla crate's extension, so TensorFlow's wheel stands in for it, with the LLVM headers that it leaves
# out. That is enough for the CPU client. It takes 1.5 GB, and leans on Debian's unstable suite.
set_up_xla_crate() {
  apt-get -qq install -y --no-install-recommends libclang-14-dev
  local root=$NATIVE/xla folder
  local tensorflow=$root/wheel/tensorflow
  [[ -d $tensorflow ]] || pip install --quiet --no-deps --target "$root/wheel" tensorflow-cpu==2.22.0
  [[ -d $root/usr ]] || (
    mkdir -p "$root"/apt/{lists,archives}/partial
    cd "$root"
    sed -e '/^$/,$d' -e 's/^Suites:.*/Suites: sid/' /etc/apt/sources.list.d/debian.sources >apt/sid.sources
    sid=(-qq -o "Dir::Etc::SourceList=$root/apt/sid.sources" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$root/apt/lists"
      -o "Dir::Cache=$root/apt" -o APT::Sandbox::User=root)
    apt-get "${sid[@]}" update
    apt-get "${sid[@]}" download llvm-23-dev
    dpkg-deb --fsys-tarfile llvm-23-dev_*.deb | tar -x ./usr/include
  )
  mkdir -p "$root"/{lib,missing/riegeli/{base,bytes}}
  ln -sfn "$tensorflow/include" "$root/include"
  echo "INPUT($tensorflow/libtensorflow_cc.so.2 $tensorflow/libtensorflow_framework.so.2)" >"$root/lib/libxla_extension.so"
  # XLA's headers name these two classes, and the crate uses neither.
  echo 'namespace riegeli { class Reader; }' >"$root/missing/riegeli/bytes/reader.h"
  echo 'namespace riegeli { template <class> class Any { void *room[8]; }; }' >"$root/missing/riegeli/base/any.h"
  CXXFLAGS="-g0 -I$root/missing -I$root/usr/include/llvm-23 -I$root/usr/include/llvm-c-23"
  for folder in com_googlesource_code_re2 farmhash_archive/src grpc/include highwayhash llvm-project/mlir/include ml_dtypes_py \
    shardy stablehlo; do
    CXXFLAGS+=" -I$tensorflow/include/external/$folder"
  done
  export CXXFLAGS XLA_EXTENSION_DIR=$root LD_LIBRARY_PATH=$tensorflow
}
