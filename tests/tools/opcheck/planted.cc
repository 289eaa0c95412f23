// Ops with a planted fault of each kind that opcheck reports.
#include <csignal>
#include <cstdlib>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "third_party/eigen3/unsupported/Eigen/CXX11/Tensor"

namespace tf = tensorflow;

// Repeats 'x'. Its shape function forgets the repeats, and it trusts both 'times' and 'pause'.
REGISTER_OP("Careless")
    .Input("x: float")
    .Input("times: int32")
    .Attr("pause: int = 1")
    .Attr("room: int = 1")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

class Careless : public tf::OpKernel {
 public:
  explicit Careless(tf::OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("pause", &pause_));
    OP_REQUIRES_OK(c, c->GetAttr("room", &room_));
  }

  void Compute(tf::OpKernelContext* c) override {
    const auto x = c->input(0).flat<float>();
    const int times = c->input(1).scalar<int>()();  // ends the process unless there is one element
    if (times < 0) std::abort();
    for (volatile int left = pause_; left == -3;) {
    }
    tf::Tensor scratch, *y;
    OP_REQUIRES_OK(c, c->allocate_temp(tf::DT_FLOAT, {room_ > 7 ? 1LL << 31 : 1LL}, &scratch));
    OP_REQUIRES_OK(c, c->allocate_output(0, {x.size() * times}, &y));
    for (int i = 0; i < y->NumElements(); ++i) y->flat<float>()(i) = x(i % x.size());
  }

 private:
  int pause_, room_;
};
REGISTER_KERNEL_BUILDER(Name("Careless").Device(tf::DEVICE_CPU), Careless);

// The larger of 'x' and 0, doubled. With 'moody' it adds 1 unless its input has the name that it has in an eager call.
REGISTER_OP("Ramp")
    .Input("x: float")
    .Attr("moody: bool = false")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

class Ramp : public tf::OpKernel {
 public:
  explicit Ramp(tf::OpKernelConstruction* c) : OpKernel(c) { OP_REQUIRES_OK(c, c->GetAttr("moody", &moody_)); }

  void Compute(tf::OpKernelContext* c) override {
    tf::Tensor* y;
    OP_REQUIRES_OK(c, c->allocate_output(0, c->input(0).shape(), &y));
    const float extra = moody_ && requested_input(0) != "x";
    y->flat<float>() = c->input(0).flat<float>().cwiseMax(0.0f) * 2.0f + extra;
  }

 private:
  bool moody_;
};
REGISTER_KERNEL_BUILDER(Name("Ramp").Device(tf::DEVICE_CPU), Ramp);

// Each of these is Ramp's kernel. Their gradients differ.
#define LIKE_RAMP(name)                                                                                            \
  REGISTER_OP(name).Input("x: float").Attr("moody: bool = false").Output("y: float").SetShapeFn(                   \
      tf::shape_inference::UnchangedShape);                                                                        \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), Ramp)
LIKE_RAMP("SoundRamp");
LIKE_RAMP("MuteRamp");
LIKE_RAMP("StiffRamp");
LIKE_RAMP("HastyRamp");
LIKE_RAMP("BrittleRamp");

// Copies the positive elements of 'x', and forgets to write the others.
REGISTER_OP("Patchy").Input("x: float").Output("y: float").SetShapeFn(tf::shape_inference::UnchangedShape);

class Patchy : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* c) override {
    tf::Tensor* y;
    OP_REQUIRES_OK(c, c->allocate_output(0, c->input(0).shape(), &y));
    const auto x = c->input(0).flat<float>();
    for (int i = 0; i < x.size(); ++i) {
      if (x(i) > 0) y->flat<float>()(i) = x(i);
    }
  }
};
REGISTER_KERNEL_BUILDER(Name("Patchy").Device(tf::DEVICE_CPU), Patchy);

// Writes 1 at each of the indices 'at' in a vector of 'size'. It trusts the indices, and sizes a buffer of its own.
REGISTER_OP("Marks").Input("at: int32").Input("size: int32").Output("y: float").SetShapeFn(
    tf::shape_inference::UnknownShape);

class Marks : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* c) override {
    OP_REQUIRES(c, c->input(1).dims() == 0, tf::errors::InvalidArgument("size"));
    const int size = c->input(1).scalar<int>()();
    OP_REQUIRES(c, size > 0, tf::errors::InvalidArgument("size"));
    volatile char* buffer = static_cast<char*>(std::malloc(size * size_t{100}));
    buffer[0] = 1;  // dies where there is too little memory
    std::free(const_cast<char*>(buffer));
    tf::Tensor* y;
    OP_REQUIRES_OK(c, c->allocate_output(0, {size + 64}, &y));
    y->flat<float>().setZero();
    const auto at = c->input(0).flat<int>();
    for (int i = 0; i < at.size(); ++i) y->flat<float>().data()[32 + at(i)] = 1;
  }
};
REGISTER_KERNEL_BUILDER(Name("Marks").Device(tf::DEVICE_CPU), Marks);

// Copies as much of 'bias' as 'x' is long. It dies of a far index in 'row', and of the least value of 'taps'.
REGISTER_OP("Trusting").Input("x: float").Input("bias: float").Input("row: float").Attr("taps: int >= 2").Output(
    "y: float").SetShapeFn(tf::shape_inference::UnchangedShape);

class Trusting : public tf::OpKernel {
 public:
  explicit Trusting(tf::OpKernelConstruction* c) : OpKernel(c) { OP_REQUIRES_OK(c, c->GetAttr("taps", &taps_)); }

  void Compute(tf::OpKernelContext* c) override {
    OP_REQUIRES(c, c->input(1).NumElements() && c->input(2).NumElements(), tf::errors::InvalidArgument("empty"));
    if (taps_ == 2) std::abort();
    const auto x = c->input(0).flat<float>();
    const float* bias = c->input(1).flat<float>().data();
    const long row = c->input(2).flat<float>()(0);
    if (row > 1000 || row < -1000) std::raise(SIGSEGV);
    tf::Tensor* y;
    OP_REQUIRES_OK(c, c->allocate_output(0, c->input(0).shape(), &y));
    for (int i = 0; i < x.size(); ++i) y->flat<float>()(i) = bias[i];
  }

 private:
  int taps_;
};
REGISTER_KERNEL_BUILDER(Name("Trusting").Device(tf::DEVICE_CPU), Trusting);

// If 'first' is empty, it spoils memory in a way that ends a later call: the next of any other kind, or the 100th.
// A write past a buffer does the same, but not on every run.
REGISTER_OP("Spoils").Input("first: float").Input("second: float").Output("y: float").SetShapeFn(
    tf::shape_inference::UnchangedShape);

class Spoils : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* c) override {
    static int damage = 0;
    const bool spoils = c->input(0).NumElements() == 0;
    damage += spoils;
    if (damage > 100 || (damage && c->input(1).dims() != 1)) std::raise(SIGSEGV);
    c->set_output(0, c->input(0));
  }
};
REGISTER_KERNEL_BUILDER(Name("Spoils").Device(tf::DEVICE_CPU), Spoils);

// Written as for TensorFlow 1, and with a kernel only for a GPU.
REGISTER_OP("OldStyle").Input("x: float").Output("y: float").SetShapeFn([](tf::shape_inference::InferenceContext* c) {
  const tf::Status refusal(tf::error::INVALID_ARGUMENT, "old");
  if (c->Rank(c->input(0)) == 0) return tf::errors::InvalidArgument(refusal.error_message(), " and scalar");
  c->set_output(0, c->input(0));
  return tf::Status::OK();
});

class OldStyle : public Patchy {
  using Patchy::Patchy;
  tf::mutex lock_;
  tf::int64 calls_ GUARDED_BY(lock_);
};
REGISTER_KERNEL_BUILDER(Name("OldStyle").Device(tf::DEVICE_GPU), OldStyle);
