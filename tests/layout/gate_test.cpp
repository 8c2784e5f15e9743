// The coordinator enforces limits by itself: these nodes ask for what no kernel would.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <unistd.h>
#include <list>

#include "fs/link.h"
#include "warren/coordinator_service.h"
#include "warren/job_key.h"

namespace warren {
namespace {

namespace fs = std::filesystem;

// Speaks the protocol, and has neither a stage nor a mount.
class BareNode final : private Link::Observer {
 public:
  BareNode(EventLoop& loop, Network& network, const std::string& endpoint, pb::Profile profile)
      : loop_(loop), link_(loop, network, clock_, options(endpoint, std::move(profile)), *this) {
    pb::Request request;
    request.mutable_attach();
    root_ = FileId{ask(request).or_throw().limits().root()};
  }

  FileId root() const { return std::max(root_, FileId::root); }
  Stamp now() const { return link_.heard() + 1ms; }

  Result<pb::Reply> ask(pb::Request request) {
    request.mutable_caller()->set_uid(::geteuid());
    request.mutable_caller()->set_gid(::getegid());
    link_.call(std::move(request), [this](Result<pb::Reply> reply) { reply_ = std::move(reply); });
    loop_.run_until([this] { return reply_.has_value(); });
    return *std::exchange(reply_, std::nullopt);
  }

  int errno_of(const std::function<void(pb::Request&)>& fill) {
    pb::Request request;
    fill(request);
    const auto reply = ask(request);
    return reply ? 0 : reply.error().errnum;
  }

  FileId find(FileId dir, const std::string& name) {
    pb::Request request;
    *request.mutable_lookup() = name_in(dir, name);
    return FileId{ask(request).or_throw().file()};
  }

 private:
  static Link::Options options(const std::string& endpoint, pb::Profile profile) {
    Link::Options link{endpoint, {}, random_number() | 1U, clock_domain()};
    link.hello.set_job("job");
    profile.set_stage(random_number());
    profile.set_incarnation(1);
    profile.set_page_size(page_size().bytes);
    *link.hello.mutable_profile() = std::move(profile);
    return link;
  }

  void on_welcome(const pb::Welcome& /*welcome*/) override {}
  void on_orders(const pb::Orders& /*orders*/) override {}
  void on_refused(const Error& error) override { reply_ = error; }
  void on_lease(Instant /*until*/) override {}
  void complete(pb::Request& /*request*/) override {}

  EventLoop& loop_;
  JobClock clock_;
  Link link_;
  FileId root_{};
  std::optional<Result<pb::Reply>> reply_;
};

using Forgery = std::function<void(pb::Request&)>;

// Each request that changes `file`, or the name "f" in `dir`.
std::map<std::string, Forgery> changes_to(FileId dir, FileId file, Stamp now) {
  return {{"make",
           [=](auto& r) {
             *r.mutable_make()->mutable_name() = name_in(dir, "new");
             r.mutable_make()->set_mode(S_IFREG);
           }},
          {"remove", [=](auto& r) { *r.mutable_remove()->mutable_name() = name_in(dir, "f"); }},
          {"rename",
           [=](auto& r) {
             *r.mutable_rename()->mutable_from() = name_in(dir, "f");
             *r.mutable_rename()->mutable_to() = name_in(dir, "g");
           }},
          {"link",
           [=](auto& r) {
             r.mutable_link()->set_file(raw(file));
             *r.mutable_link()->mutable_name() = name_in(dir, "g");
           }},
          {"truncate",
           [=](auto& r) {
             r.mutable_set_attr()->set_file(raw(file));
             r.mutable_set_attr()->set_size(0);
             r.mutable_set_attr()->set_through_handle(true);
           }},
          {"set_xattr",
           [=](auto& r) {
             r.mutable_set_xattr()->set_file(raw(file));
             r.mutable_set_xattr()->mutable_change()->set_name("user.a");
           }},
          {"open to write",
           [=](auto& r) {
             r.mutable_open()->set_file(raw(file));
             r.mutable_open()->set_write(true);
           }},
          {"open to truncate",
           [=](auto& r) {
             r.mutable_open()->set_file(raw(file));
             r.mutable_open()->set_truncate(true);
           }},
          {"create over it",
           [=](auto& r) {
             *r.mutable_make()->mutable_name() = name_in(dir, "f");
             r.mutable_make()->mutable_open()->set_truncate(true);
           }},
          {"report", [=](auto& r) {
             pb::Written& written = *r.mutable_report()->add_written();
             written.set_file(raw(file));
             const Extent extent{
                 {Offset{}, Offset{4}}, NodeId{1}, address_in(SegmentId{1}, 4_KiB), now};
             encode({&extent, 1}, *written.mutable_extents());
           }}};
}

// Global has "inside/f" and "outside/f". The node "inside" is confined to its directory.
class GateTest : public ::testing::Test {
 protected:
  GateTest() {
    for (const char* dir : {"global/inside", "global/outside", "state"})
      fs::create_directories(top_ / dir);
    for (const char* file : {"global/inside/f", "global/outside/f"})
      replace_file(top_ / file, std::string_view("data"));
    global_.emplace(top_ / "global");
  }
  ~GateTest() override {
    std::error_code still_written;
    fs::remove_all(top_, still_written);
  }
  // Work in the background must not outlive what it works on.
  void TearDown() override {
    bool saved = false;
    loop_.run_until([&] { return !coordinator_->is_working(); });
    coordinator_->save([&](const Result<void>&) { saved = true; });
    loop_.run_until([&] { return saved; });
  }

  void start(pb::Rules rules = open_rules()) {
    coordinator_ = CoordinatorService::start(
        loop_, *network_, *global_, open_global,
        {"job", "tcp://127.0.0.1:*", top_ / "state", false, Nodemaps(std::move(rules))});
  }

  BareNode& join(const std::string& name, bool per_node, pb::Profile profile = {}) {
    profile.set_name(name);
    profile.mutable_view()->set_per_node(per_node);
    return nodes_.emplace_back(loop_, *network_, coordinator_->endpoint(), profile);
  }

 private:
  Path top_ = Path(::testing::TempDir()) / ("warren-gate-" + std::to_string(random_number()));
  EventLoop loop_;
  std::optional<GlobalDir> global_;
  std::unique_ptr<Network> network_ = make_curve_network(loop_, JobKey::generate());
  std::unique_ptr<CoordinatorService> coordinator_;
  std::list<BareNode> nodes_;
};

TEST_F(GateTest, AnIdFromOutsideTheFilesetIsOfNoUse) {
  start();
  BareNode& free = join("free", false);
  BareNode& node = join("inside", true);
  const FileId dir = free.find(FileId::root, "outside");
  const FileId file = free.find(dir, "f");
  const FileId own = node.find(node.root(), "f");
  std::map<std::string, Forgery> forgeries = changes_to(dir, file, node.now());
  forgeries.merge(std::map<std::string, Forgery>{
      {"lookup in the root",
       [](auto& r) { *r.mutable_lookup() = name_in(FileId::root, "outside"); }},
      {"list the root", [](auto& r) { r.set_list(raw(FileId::root)); }},
      {"get_attr", [&](auto& r) { r.set_get_attr(raw(file)); }},
      {"get_xattrs", [&](auto& r) { r.set_get_xattrs(raw(file)); }},
      {"read_link", [&](auto& r) { r.set_read_link(raw(file)); }},
      {"access", [&](auto& r) { r.mutable_access()->set_file(raw(file)); }},
      {"open", [&](auto& r) { r.mutable_open()->set_file(raw(file)); }},
      {"locate", [&](auto& r) { r.mutable_locate()->set_file(raw(file)); }},
      {"sync", [&](auto& r) { r.mutable_sync()->set_file(raw(file)); }},
      {"allocate", [&](auto& r) { r.mutable_allocate()->mutable_span()->set_file(raw(file)); }},
      {"link in",
       [&](auto& r) {
         r.mutable_link()->set_file(raw(file));
         *r.mutable_link()->mutable_name() = name_in(node.root(), "g");
       }},
      {"link out",
       [&](auto& r) {
         r.mutable_link()->set_file(raw(own));
         *r.mutable_link()->mutable_name() = name_in(dir, "g");
       }},
      {"rename in",
       [&](auto& r) {
         *r.mutable_rename()->mutable_from() = name_in(dir, "f");
         *r.mutable_rename()->mutable_to() = name_in(node.root(), "g");
       }},
      {"rename out", [&](auto& r) {
         *r.mutable_rename()->mutable_from() = name_in(node.root(), "f");
         *r.mutable_rename()->mutable_to() = name_in(dir, "g");
       }}});
  for (const auto& [what, forgery] : forgeries)
    EXPECT_EQ(node.errno_of(forgery), what == "report" ? EBADF : ESTALE) << what;
  for (const char* name : {"..", "../outside", "."})
    EXPECT_EQ(node.errno_of([&](auto& r) { *r.mutable_lookup() = name_in(node.root(), name); }),
              EINVAL);
  EXPECT_EQ(free.errno_of(forgeries["open"]), 0) << "the same request is fine from another node";
}

TEST_F(GateTest, AReadOnlyNodeChangesNothing) {
  pb::Rules rules = open_rules();
  rules.set_read_only(true);
  start(rules);
  BareNode& node = join("node", false);
  const FileId dir = node.find(node.root(), "inside");
  for (const auto& [what, forgery] : changes_to(dir, node.find(dir, "f"), node.now()))
    EXPECT_EQ(node.errno_of(forgery), what == "report" ? EBADF : EROFS) << what;
  EXPECT_EQ(node.errno_of([](auto& r) { r.set_pause(true); }), EPERM);
  EXPECT_EQ(node.errno_of([](auto& r) { r.set_declare_dead("other"); }), EPERM);
}

TEST_F(GateTest, ASquashedNodeChangesNothingOfOthers) {
  pb::Rules rules = default_rules();
  set_property(rules, "squash_uid", "4242");
  start(rules);
  BareNode& node = join("node", false);
  const FileId dir = node.find(node.root(), "inside");
  const FileId file = node.find(dir, "f");
  for (const auto& [what, forgery] : changes_to(dir, file, node.now()))
    EXPECT_EQ(node.errno_of(forgery), what == "report" ? EBADF : EACCES) << what;
  EXPECT_EQ(node.errno_of([&](auto& r) { r.mutable_locate()->set_file(raw(file)); }), EACCES);
}

TEST_F(GateTest, ANodeCannotChooseItsLimits) {
  pb::Rules rules = open_rules();
  set_property(rules, "fileset", "/inside");
  start(rules);
  pb::Profile claimed;
  *claimed.mutable_limits()->mutable_rules() = open_rules();
  claimed.mutable_limits()->set_root(raw(FileId::root));
  BareNode& node = join("node", false, claimed);
  EXPECT_EQ(node.errno_of([](auto& r) { r.set_list(raw(FileId::root)); }), ESTALE);
  EXPECT_EQ(node.errno_of([&](auto& r) { r.set_list(raw(node.root())); }), 0);
}

}  // namespace
}  // namespace warren
