#include "transport/os/system_verbs.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <utility>

#include "spark/failure.h"
#include "spark/text.h"
#include "transport/os/descriptor.h"

namespace spark::inline os {
namespace {

constexpr size_t kUsualGids = 64;
constexpr size_t kMostGids = 16384;

// libibverbs reports errors as a positive errno, a negative one, or -1 with errno set.
int positiveError(int result) {
  if (result == -1) return errno != 0 ? errno : EIO;
  return result < 0 ? -result : result;
}

bool makeNonBlocking(int descriptor) {
  return fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) == 0;
}

// An object that has a standard descriptor stays open until another has been made, which so gets other numbers.
template <class Object, class Open, class IsMisplaced>
Object* openClearOfStandard(const Open& open, int (*close)(Object*), const IsMisplaced& isMisplaced) {
  std::array<Object*, STDERR_FILENO + 1> setAside{};
  Object* object = open();
  for (Object*& slot : setAside)
    if (object != nullptr && isMisplaced(*object)) slot = std::exchange(object, open());
  const int error = errno;
  for (Object* misplaced : setAside)
    if (misplaced != nullptr) close(misplaced);
  errno = error;
  return object;
}

class Library {
 public:
  // Never unloaded: its providers keep pointers into it.
  Library() : handle_(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {
    if (handle_ == nullptr) throw Failure(Failure::Kind::kSystem, printable(dlerror()));
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { dlclose(handle_); }

  // Old calls exist in two versions, so a look-up by name alone could find the wrong one.
  template <class Function>
  Function findOptional(const char* name, const char* version) const {
    return reinterpret_cast<Function>(dlvsym(handle_, name, version));
  }

  template <class Function>
  Function find(const char* name, const char* version = "IBVERBS_1.1") const {
    const auto symbol = findOptional<Function>(name, version);
    if (symbol == nullptr)
      throw Failure(Failure::Kind::kSystem, format("libibverbs.so.1 lacks %s, so it predates rdma-core 32", name));
    return symbol;
  }

 private:
  void* handle_;
};

#define SPARK_SYMBOL(name, ...) library_.find<decltype(&(name))>(#name __VA_OPT__(, ) __VA_ARGS__)

class SystemVerbs final : public Verbs {
 public:
  // ibv_fork_init takes registered pages away from a forked child, which crashes if it touches one. So it is only for
  // kernels that do not copy pinned pages on fork. It fails harmlessly if memory is registered already.
  SystemVerbs() {
    const auto forkStatus =
        library_.findOptional<decltype(&ibv_is_fork_initialized)>("ibv_is_fork_initialized", "IBVERBS_1.13");
    if (forkStatus == nullptr || forkStatus() != IBV_FORK_UNNEEDED) SPARK_SYMBOL(ibv_fork_init)();
  }

  ibv_device** getDeviceList(int* count) override { return getDeviceList_(count); }
  void freeDeviceList(ibv_device** list) override { freeDeviceList_(list); }

  ibv_context* openDevice(ibv_device* device) override {
    ibv_context* context = openClearOfStandard(
        [&] { return openDevice_(device); }, closeDevice_,
        [](const ibv_context& opened) { return isStandard(opened.cmd_fd) || isStandard(opened.async_fd); });
    if (context == nullptr) return nullptr;
    if (makeNonBlocking(context->async_fd)) return context;
    const int error = errno;
    closeDevice_(context);
    errno = error;
    return nullptr;
  }

  int closeDevice(ibv_context* context) override { return positiveError(closeDevice_(context)); }
  int queryDevice(ibv_context* context, ibv_device_attr* attributes) override {
    return positiveError(queryDevice_(context, attributes));
  }
  int queryPort(ibv_context* context, uint8_t port, ibv_port_attr* attributes) override {
    *attributes = {};  // the exported call fills in only the older members
    return positiveError(queryPort_(context, port, reinterpret_cast<_compat_ibv_port_attr*>(attributes)));
  }

  int queryGids(ibv_context* context, std::vector<ibv_gid_entry>* entries) override {
    // The call fails on an array that is too short, without saying how long one must be.
    for (size_t room = kUsualGids;; room *= 4) {
      entries->assign(room, {});
      const ssize_t count = queryGidTable_(context, entries->data(), room, 0, sizeof(ibv_gid_entry));
      entries->resize(count < 0 ? 0 : static_cast<size_t>(count));
      if (count >= 0) return 0;
      if (count != -EINVAL || room >= kMostGids) return static_cast<int>(-count);
    }
  }

  int getAsyncEvent(ibv_context* context, ibv_async_event* event) override {
    return positiveError(getAsyncEvent_(context, event));
  }
  void ackAsyncEvent(ibv_async_event* event) override { ackAsyncEvent_(event); }

  ibv_pd* allocPd(ibv_context* context) override { return allocPd_(context); }
  int deallocPd(ibv_pd* pd) override { return positiveError(deallocPd_(pd)); }
  ibv_mr* regMr(ibv_pd* pd, void* address, size_t length, unsigned access) override {
    return regMr_(pd, address, length, reinterpret_cast<uintptr_t>(address), access);
  }
  int deregMr(ibv_mr* mr) override { return positiveError(deregMr_(mr)); }

  ibv_comp_channel* createCompChannel(ibv_context* context) override {
    ibv_comp_channel* channel = openClearOfStandard([&] { return createCompChannel_(context); }, destroyCompChannel_,
                                                    [](const ibv_comp_channel& made) { return isStandard(made.fd); });
    if (channel == nullptr || makeNonBlocking(channel->fd)) return channel;
    const int error = errno;
    destroyCompChannel_(channel);
    errno = error;
    return nullptr;
  }
  int destroyCompChannel(ibv_comp_channel* channel) override { return positiveError(destroyCompChannel_(channel)); }
  int takeCqEvent(ibv_comp_channel* channel) override {
    ibv_cq* cq = nullptr;
    void* cqContext = nullptr;
    if (const int error = positiveError(getCqEvent_(channel, &cq, &cqContext))) return error;
    ackCqEvents_(cq, 1);
    return 0;
  }

  ibv_cq* createCq(ibv_context* context, int entries, void* cqContext, ibv_comp_channel* channel) override {
    return createCq_(context, entries, cqContext, channel, 0);
  }
  int destroyCq(ibv_cq* cq) override { return positiveError(destroyCq_(cq)); }
  ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attributes) override { return createQp_(pd, attributes); }
  int modifyQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) override {
    return positiveError(modifyQp_(qp, attributes, mask));
  }
  int queryEce(ibv_qp* qp, ibv_ece* ece) override { return queryEce_ ? positiveError(queryEce_(qp, ece)) : EOPNOTSUPP; }
  int setEce(ibv_qp* qp, ibv_ece* ece) override { return setEce_ ? positiveError(setEce_(qp, ece)) : EOPNOTSUPP; }
  int destroyQp(ibv_qp* qp) override { return positiveError(destroyQp_(qp)); }

 private:
  Library library_;
  decltype(&ibv_get_device_list) getDeviceList_ = SPARK_SYMBOL(ibv_get_device_list);
  decltype(&ibv_free_device_list) freeDeviceList_ = SPARK_SYMBOL(ibv_free_device_list);
  decltype(&ibv_open_device) openDevice_ = SPARK_SYMBOL(ibv_open_device);
  decltype(&ibv_close_device) closeDevice_ = SPARK_SYMBOL(ibv_close_device);
  decltype(&ibv_query_device) queryDevice_ = SPARK_SYMBOL(ibv_query_device);
  decltype(&ibv_query_port) queryPort_ = SPARK_SYMBOL(ibv_query_port);
  decltype(&_ibv_query_gid_table) queryGidTable_ = SPARK_SYMBOL(_ibv_query_gid_table, "IBVERBS_1.11");
  decltype(&ibv_get_async_event) getAsyncEvent_ = SPARK_SYMBOL(ibv_get_async_event);
  decltype(&ibv_ack_async_event) ackAsyncEvent_ = SPARK_SYMBOL(ibv_ack_async_event);
  decltype(&ibv_alloc_pd) allocPd_ = SPARK_SYMBOL(ibv_alloc_pd);
  decltype(&ibv_dealloc_pd) deallocPd_ = SPARK_SYMBOL(ibv_dealloc_pd);
  decltype(&ibv_reg_mr_iova2) regMr_ = SPARK_SYMBOL(ibv_reg_mr_iova2, "IBVERBS_1.8");
  decltype(&ibv_dereg_mr) deregMr_ = SPARK_SYMBOL(ibv_dereg_mr);
  decltype(&ibv_create_comp_channel) createCompChannel_ = SPARK_SYMBOL(ibv_create_comp_channel, "IBVERBS_1.0");
  decltype(&ibv_destroy_comp_channel) destroyCompChannel_ = SPARK_SYMBOL(ibv_destroy_comp_channel, "IBVERBS_1.0");
  decltype(&ibv_get_cq_event) getCqEvent_ = SPARK_SYMBOL(ibv_get_cq_event);
  decltype(&ibv_ack_cq_events) ackCqEvents_ = SPARK_SYMBOL(ibv_ack_cq_events);
  decltype(&ibv_create_cq) createCq_ = SPARK_SYMBOL(ibv_create_cq);
  decltype(&ibv_destroy_cq) destroyCq_ = SPARK_SYMBOL(ibv_destroy_cq);
  decltype(&ibv_create_qp) createQp_ = SPARK_SYMBOL(ibv_create_qp);
  decltype(&ibv_modify_qp) modifyQp_ = SPARK_SYMBOL(ibv_modify_qp);
  decltype(&ibv_query_ece) queryEce_ = library_.findOptional<decltype(queryEce_)>("ibv_query_ece", "IBVERBS_1.10");
  decltype(&ibv_set_ece) setEce_ = library_.findOptional<decltype(setEce_)>("ibv_set_ece", "IBVERBS_1.10");
  decltype(&ibv_destroy_qp) destroyQp_ = SPARK_SYMBOL(ibv_destroy_qp);
};

#undef SPARK_SYMBOL

}  // namespace

std::unique_ptr<Verbs> loadSystemVerbs() { return std::make_unique<SystemVerbs>(); }

}  // namespace spark::inline os
