// Nodemaps from end to end. Node N connects from 192.0.2.N+1, in a network of its own.

#include <fmt/format.h>
#include <grp.h>
#include <sys/xattr.h>

#include <csignal>

#include "faults/hosts.h"
#include "support/fixtures.h"

namespace warren::testing {
namespace {

constexpr const char* kOpenDefault = "[nodemap.default]\nadmin = true\ntrusted = true\n";

class NodemapTest : public JobTest {
 protected:
  static constexpr int kNodes = 3;

  void SetUp() override {
    REQUIRE_ROOT("for network namespaces, and to act as other users");
    network_.emplace(kNodes);
    fs::create_directories(global() / "p/x");
    write_file(global() / "secret", "outside");
    prepare({.nodes = kNodes,
             .mount_options = {"--allow-other"},
             .prepare_host = [this](int host) { enter(host); },
             .coordinator_host = PrivateNetwork::address(kNodes)});
  }

  // Node 0 has no limits, and `site` is the nodemap of the others.
  void start_with(const std::string& site_rules, const std::vector<int>& nodes = {0, 1}) {
    write_file(config_, std::string(kOpenDefault) +
                            "[nodemap.site]\nranges = [\"192.0.2.[2-3]@tcp\"]\n" + site_rules);
    job().start_coordinator();
    await("the coordinator", [this] { return nodemap({"tree"}).status == 0; });
    for (const int node : nodes) mount(node);
  }

  void mount(int node) {
    job().start_node(node);
    job().await_mount(node);
  }

  Outcome nodemap(const Arguments& arguments) {
    return run(warren_command(Arguments{"nodemap"} + arguments +
                              Arguments{"--job", job().id(), "--state", job().state()}));
  }

  void confine_node_one(const std::string& property) {
    ASSERT_TRUE(succeeded(nodemap({"add", "job", "--parent", "site"})));
    ASSERT_TRUE(succeeded(nodemap({"modify", "job", property})));
    ASSERT_TRUE(succeeded(nodemap({"add-range", "job", "192.0.2.2"})));
  }

  static Outcome as_user(uid_t id, const std::function<void()>& work) {
    return Process([&] {
             checked(setgroups(0, nullptr) | setgid(id) | setuid(id), "change the user");
             work();
           })
        .wait();
  }

  void enter(int host) const {
    network_->enter(host);
    setenv("WARREN_CONFIG", config_.c_str(), 1);
  }

  [[nodiscard]] const Path& config() const { return config_; }

 private:
  Path config_ = sandbox().root() / "warren.toml";
  std::optional<PrivateNetwork> network_;
};

TEST_F(NodemapTest, AFilesetIsTheNodesRoot) {
  start_with("fileset = \"/p\"\n");
  EXPECT_EQ(list(on(0)), (Names{"p", "secret"}));
  EXPECT_EQ(list(on(1)), Names{"x"});
  write_file(on(1) / "x/f", "inside");
  EXPECT_TRUE(holds(on(0) / "p/x/f", "inside"));
  for (const char* target : {"../secret", "x/../../secret", "/secret"}) {
    fs::create_symlink(target, on(1) / "way-out");
    EXPECT_EQ(open_error(on(1) / "way-out", O_RDONLY), ENOENT) << target;
    fs::remove(on(1) / "way-out");
  }
  EXPECT_EQ(open_error(on(1) / "../secret", O_RDONLY), ENOENT);
  job().drain(1);
  EXPECT_TRUE(holds(global() / "p/x/f", "inside"));
}

TEST_F(NodemapTest, AConfinedNodeNeitherHearsOfTheRestNorControlsIt) {
  start_with("fileset = \"/p\"\n");
  job().pause();
  for (const char* name : {"classified", "p/own"}) {
    write_file(on(0) / name, "the job's");
    write_file(global() / name, "an outsider's");
  }
  EXPECT_TRUE(exited_with(run(warren_command({"resume", on(1)})), 1));
  job().drain();
  const auto conflicts = [&](int node) {
    return fmt::format("{}", fmt::join(job().status(node).conflicts, "\n"));
  };
  EXPECT_TRUE(contains(conflicts(0), "classified"));
  EXPECT_FALSE(contains(conflicts(1), "classified"));
  EXPECT_TRUE(contains(conflicts(1), "p/own"));
}

// A descriptor of a directory is the one way for a kernel to keep an id from before a move.
TEST_F(NodemapTest, WhatIsMovedOutOfAFilesetIsGone) {
  start_with("fileset = \"/p\"\n");
  const File directory(on(1) / "x", O_RDONLY | O_DIRECTORY);
  const File open = File::create(on(1) / "x/open");
  fs::rename(on(0) / "p/x", on(0) / "moved");
  write_file(on(0) / "moved/later", "outside");
  EXPECT_EQ(error_of(openat(directory.fd(), "later", O_RDONLY)), ESTALE);
  EXPECT_EQ(error_of(mkdirat(directory.fd(), "new", 0777)), ESTALE);
  EXPECT_NE(error_of(linkat(open.fd(), "", AT_FDCWD, (on(1) / "back").c_str(), AT_EMPTY_PATH)), 0);
  open.write("an open file stays open");
  EXPECT_TRUE(holds(on(0) / "moved/open", "an open file stays open"));
}

TEST_F(NodemapTest, AFileWithANameInsideIsInsideWhateverItsOtherNames) {
  start_with("fileset = \"/p\"\n");
  job().pause();
  write_file(on(1) / "f", "data");
  fs::create_hard_link(on(0) / "p/f", on(0) / "outer");
  EXPECT_TRUE(holds(on(1) / "f", "data")) << "while the link is still to be published";
  job().drain();
  EXPECT_TRUE(holds(on(1) / "f", "data"));
}

TEST_F(NodemapTest, AFilesetIsNotReachedThroughASymlink) {
  fs::create_symlink("..", global() / "p/up");
  start_with("fileset = \"/p/up\"\n", {0});
  const Outcome outcome = run(job().mount_command(1));
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "\"p/up\" on global is not a directory"));
}

TEST_F(NodemapTest, AReadOnlyNodeStaysSoAfterARemount) {
  start_with("readonly_mount = true\n");
  write_file(on(0) / "f", "undrained");
  EXPECT_TRUE(holds(on(1) / "f", "undrained"));
  EXPECT_EQ(open_error(on(1) / "f", O_WRONLY), EROFS);
  must_run({{"mount", "-i", "-o", "remount,rw", on(1)}});
  EXPECT_EQ(open_error(on(1) / "f", O_WRONLY), EROFS);
  EXPECT_EQ(error_of(unlink((on(1) / "f").c_str())), EROFS);
  EXPECT_TRUE(exited_with(run(warren_command({"pause", on(1)})), 1));
}

TEST_F(NodemapTest, RootIsSquashed) {
  fs::permissions(global() / "p", fs::perms::all | fs::perms::sticky_bit);
  fs::permissions(global() / "secret", fs::perms::owner_all);
  write_file(global() / "p/roots", "data");
  start_with("admin = false\nsquash_uid = 77\nsquash_gid = 88\n");
  write_file(on(1) / "p/f", "data");
  EXPECT_EQ(open_error(on(1) / "secret", O_RDONLY), EACCES);
  EXPECT_EQ(open_error(on(1) / "new", O_WRONLY | O_CREAT), EACCES);
  EXPECT_EQ(error_of(unlink((on(1) / "p/roots").c_str())), EPERM);
  EXPECT_EQ(error_of(chmod((on(1) / "p/roots").c_str(), 0777)), EPERM);
  EXPECT_EQ(error_of(chown((on(1) / "p/f").c_str(), 0, -1)), EPERM);
  EXPECT_EQ(error_of(mknod((on(1) / "p/device").c_str(), S_IFCHR | 0666, 0x103)), EPERM);
  EXPECT_EQ(error_of(setxattr((on(1) / "p/f").c_str(), "trusted.a", "b", 1, 0)), EPERM);
  job().drain();
  EXPECT_EQ(status_of(global() / "p/f").st_uid, 77);
  EXPECT_EQ(status_of(global() / "p/f").st_gid, 88);
}

TEST_F(NodemapTest, ASquashedUserIsHeldToAcls) {
  write_file(global() / "granted", "data");
  set_acl(global() / "granted", "u::rw,u:77:r,g::-,m::r,o::-");
  write_file(global() / "withheld", "data");
  set_acl(global() / "withheld", "u::rw,u:77:-,g::r,m::r,o::r");
  start_with("admin = false\nsquash_uid = 77\n");
  EXPECT_EQ(open_error(on(1) / "granted", O_RDONLY), 0);
  EXPECT_EQ(open_error(on(1) / "withheld", O_RDONLY), EACCES);
}

TEST_F(NodemapTest, IdsAreMappedBothWaysAndUnknownUsersDenied) {
  fs::permissions(global() / "p", fs::perms::all);
  start_with(
      "trusted = false\ndeny_unknown = true\nuid_map = [\"500:1000\", \"501:1001\"]\n"
      "gid_map = \"500:2000\"\n");
  const Path file = on(1) / "p/f";
  ASSERT_TRUE(succeeded(as_user(500, [&] {
    write_file(file, "data");
    set_acl(file, "u::rw,u:501:r,g::-,m::r,o::r");
  })));
  EXPECT_EQ(status_of(file).st_uid, 500);
  EXPECT_EQ(status_of(file).st_gid, 500);
  EXPECT_TRUE(succeeded(as_user(501, [&] { read_file(file); })));
  EXPECT_TRUE(
      contains(as_user(502, [&] { read_file(on(1) / "secret"); }).err, "Permission denied"));
  job().drain();
  EXPECT_EQ(status_of(global() / "p/f").st_uid, 1000);
  EXPECT_EQ(status_of(global() / "p/f").st_gid, 2000);
  const auto acl_for = [&](const std::string& user) {
    set_acl(global() / "secret", "u::rw,u:" + user + ":r,g::-,m::r,o::r");
    return xattrs_of(global() / "secret");
  };
  EXPECT_EQ(xattrs_of(global() / "p/f"), acl_for("1001"));
  EXPECT_EQ(xattrs_of(file), acl_for("501"));
}

TEST_F(NodemapTest, ADeniedAddressCannotMount) {
  start_with("deny_mount = true\n", {0});
  const Outcome outcome = run(job().mount_command(1));
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "the nodemap site denies mounts from 192.0.2.2"));
  EXPECT_EQ(job().status().nodes.size(), 1);
}

TEST_F(NodemapTest, DenyMountSparesTheNodesThatAreMounted) {
  start_with("");
  write_file(on(1) / "f", "data");
  ASSERT_NO_FATAL_FAILURE(confine_node_one("deny_mount=1"));
  job().restart_node(1);
  job().unmount(1);
  EXPECT_TRUE(holds(global() / "f", "data"));
  EXPECT_TRUE(exited_with(run(job().mount_command(1)), 1));
}

TEST_F(NodemapTest, NobodyGainsByARestartOfTheCoordinator) {
  write_file(global() / "p/x/f", "data");
  start_with("fileset = \"/p\"\n", {0});
  ASSERT_NO_FATAL_FAILURE(confine_node_one("fileset=/p/x"));
  ASSERT_TRUE(succeeded(nodemap({"add_range", "--name", "job", "--range", "192.0.2.3@tcp"})));
  mount(1);
  EXPECT_EQ(nodemap({"tree"}).out,
            "default admin=1 trusted=1 nodes=node0\n"
            "  site 192.0.2.[2-3]@tcp fileset=/p admin=1 trusted=1\n"
            "    job (dynamic) 192.0.2.2,192.0.2.3@tcp fileset=/p/x nodes=node1\n");
  job().coordinator().stop(SIGKILL);
  job().start_coordinator();
  EXPECT_EQ(list(on(1)), Names{"f"});
  job().restart_node(1);
  EXPECT_EQ(list(on(1)), Names{"f"}) << "nor by one of its node";
  EXPECT_EQ(nodemap({"test-nid", "192.0.2.3"}).out, "site\n");
  mount(2);
  EXPECT_EQ(list(on(2)), Names{"x"});
}

TEST_F(NodemapTest, AStageDoesNotCarryItsRightsToAnotherAddress) {
  start_with("fileset = \"/p\"\n", {0});
  job().node(0).stop(SIGKILL);
  Command moved = job().mount_command(0);
  moved.prepare = [this] { enter(1); };
  EXPECT_TRUE(contains(run(moved).err, "which the nodemap site does not allow"));
  mount(0);
}

TEST_F(NodemapTest, AChangeNamesTheMountedNodesThatItDoesNotReach) {
  start_with("");
  ASSERT_NO_FATAL_FAILURE(confine_node_one("deny_mount=0"));
  EXPECT_TRUE(contains(nodemap({"modify", "job", "readonly_mount=1"}).err, "unmounted: node1"));
}

// The job's user has the key, and even the coordinator. The file is root's.
TEST_F(NodemapTest, TheJobsUserMayLookButNotChange) {
  write_file(config(), kOpenDefault);
  const Path home = sandbox().make_directory("home");
  fs::copy_file(job().key(), home / "key");
  fs::copy_file(warren_command({}).arguments[0], home / "warren");
  shell(home, "chown -R nobody .");
  const auto as_nobody = [&](const Arguments& arguments) {
    return Command{
        Arguments{home / "warren"} + arguments + Arguments{"--job", "own", "--state", home}, home,
        become_nobody};
  };
  Process coordinator(as_nobody({"coordinator", "--global", home, "--key", "key", "--listen",
                                 "tcp://127.0.0.1:*", "--nodemaps", config()}));
  await("the coordinator", [&] { return run(as_nobody({"nodemap", "tree"})).status == 0; });
  const Arguments add{"nodemap", "add", "mine", "--parent", "default"};
  EXPECT_TRUE(contains(run(as_nobody(add)).err, "only root and the owner"));
  Command as_root = as_nobody(add + Arguments{"--user", "nobody"});
  as_root.prepare = nullptr;
  EXPECT_TRUE(succeeded(run(as_root)));
  EXPECT_TRUE(succeeded(coordinator.stop(SIGTERM)));
}

class NodemapFileTest : public JobTest {
 protected:
  Outcome ask(const std::string& text, const Arguments& arguments) {
    write_file(sandbox().root() / "maps.toml", text);
    return run(warren_command(Arguments{"nodemap", "--nodemaps", sandbox().root() / "maps.toml"} +
                              arguments));
  }
};

TEST_F(NodemapFileTest, AnswersQuestionsWithoutAJob) {
  const std::string text =
      "\xEF\xBB\xBF[nodemap.compute]\r\nranges = '10.0.2.0/23'\r\nuid-map = ['500-599:1000']\r\n";
  EXPECT_EQ(ask(text, {"test-nid", "10.0.3.9@tcp"}).out, "compute\n");
  EXPECT_EQ(ask(text, {"test-nid", "10.0.4.0"}).out, "default\n");
  EXPECT_EQ(ask(text, {"test-id", "--nid", "10.0.2.1", "--idtype", "uid", "--id", "507"}).out,
            "1007\n");
  EXPECT_EQ(ask(text, {"test-id", "10.0.2.1", "uid", "0"}).out, "65534\n");
  EXPECT_TRUE(contains(ask(text, {"info", "compute"}).out, "\nuid_map=500-599:1000-1099\n"));
}

TEST_F(NodemapFileTest, NamesTheLineOfAMistake) {
  for (const char* mistake :
       {"readonly = true", "admin = 'yes'", "admin = 1.5", "squash_uid = 0", "fileset = 'p'",
        "fileset = '/.warren'", "ranges = ['10.0.0.[1,3]']", "ranges = ['10.0.0.1']",
        "uid_map = ['1:0']", "rbac = 'all'", "parent = 'a'", "[nodemap.bad-name]", "[nodemaps.c]",
        "fileset = /p"}) {
    const Outcome outcome = ask(
        std::string("[nodemap.a]\nranges = '10.0.0.1'\n[nodemap.b]\n") + mistake + "\n", {"tree"});
    EXPECT_TRUE(exited_with(outcome, 1)) << mistake;
    EXPECT_TRUE(contains(outcome.err, "maps.toml\", line 4: ")) << mistake;
  }
}

}  // namespace
}  // namespace warren::testing
