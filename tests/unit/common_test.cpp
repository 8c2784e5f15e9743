// What comes from outside: text, keys, ACLs and connections.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/posix_acl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <zmq.hpp>

#include "warren/event_loop.h"
#include "warren/job_key.h"
#include "warren/network.h"
#include "warren/protocol.h"
#include "warren/text.h"
#include "warren/xattrs.h"

namespace warren {
namespace {

template <class Action>
int errno_of(Action action) {
  const auto result = attempt(action);
  return result ? 0 : result.error().errnum;
}

TEST(TextTest, SizesAreBinaryUnlessWrittenAsDecimal) {
  EXPECT_EQ(parse_size("0"), Size{});
  EXPECT_EQ(parse_size("4096b"), 4_KiB);
  EXPECT_EQ(parse_size("512M"), 512_MiB);
  EXPECT_EQ(parse_size(" 10 gIb\n"), 10_GiB);
  EXPECT_EQ(parse_size("0.5k"), Size{512});
  EXPECT_EQ(parse_size("1.5TB"), Size{1'500'000'000'000});
}

TEST(TextTest, OtherTextIsNoSize) {
  for (const char* text : {"", "M", "-1", "1e3", "nan", "inf", "0x10", "1,5G", "1Mi", "8192P"}) {
    EXPECT_EQ(errno_of([&] { return parse_size(text); }), EINVAL) << text;
  }
}

TEST(TextTest, AQuotedNameCannotActOnATerminalOrALog) {
  EXPECT_EQ(quote("a \"b\"\\"), R"("a \"b\"\\")");
  EXPECT_EQ(quote("\x1b[2J\nlost:"), R"("\x1b[2J\nlost:")");
  EXPECT_EQ(quote("\xff"), R"("\xff")");
  EXPECT_EQ(quote("café"), "\"café\"");
}

TEST(TextTest, AShellWordIsOneWordThatExpandsToItself) {
  EXPECT_EQ(shell_word("/scratch/run-1.0"), "/scratch/run-1.0");
  EXPECT_EQ(shell_word(""), "$''");
  EXPECT_EQ(shell_word("~ $(id) *"), "$'~ $(id) *'");
  EXPECT_EQ(shell_word("it's\\\n\0331"), R"($'it\'s\\\n\0331')");
}

class JobKeyTest : public testing::Test {
 protected:
  static JobKey load(const std::string& text, mode_t mode = 0600) {
    const Fd file(check(::memfd_create("key", MFD_CLOEXEC), "memfd_create"));
    write_at(file, {}, text, "write");
    check(::fchmod(file.get(), mode), "fchmod");
    return JobKey::load(file.path());
  }

  JobKey key_ = JobKey::generate();
  std::string line_ = "warren-key-1 " + key_.secret_key;
};

// Keys get to other hosts through editors and clipboards.
TEST_F(JobKeyTest, SurvivesLineEndsAByteOrderMarkAndSpaces) {
  for (const std::string& text :
       {line_, line_ + "\r\n", "\xEF\xBB\xBF" + line_ + "\n", "\n\n" + line_ + "\n\n",
        "  warren-key-1 \t " + key_.secret_key + "  \n"}) {
    const JobKey loaded = load(text);
    EXPECT_EQ(loaded.secret_key, key_.secret_key) << quote(text);
    EXPECT_EQ(loaded.public_key, key_.public_key) << quote(text);
  }
}

TEST_F(JobKeyTest, AnythingElseIsRefused) {
  for (const std::string& text :
       {std::string(), key_.secret_key, line_.substr(0, line_.size() - 1), line_ + "\n" + line_,
        "warren-key-2 " + key_.secret_key, "warren-key-1 " + std::string(40, '~')}) {
    EXPECT_EQ(errno_of([&] { return load(text); }), EINVAL) << quote(text);
  }
}

TEST_F(JobKeyTest, OneThatOthersCanReadIsRefused) {
  EXPECT_EQ(errno_of([&] { return load(line_, 0640); }), EACCES);
}

std::string acl_entry(char tag, unsigned rights) {
  return {tag, 0, static_cast<char>(rights & 7U), 0, 42, 0, 0, 0};
}

// In the kernel's format. With a named user, who may do anything, the group bits are the mask.
std::string acl_for(mode_t mode, bool names_a_user) {
  const std::string group = names_a_user ? acl_entry(ACL_USER, 7) + acl_entry(ACL_GROUP_OBJ, 5) +
                                               acl_entry(ACL_MASK, mode >> 3U)
                                         : acl_entry(ACL_GROUP_OBJ, mode >> 3U);
  return std::string{2, 0, 0, 0} + acl_entry(ACL_USER_OBJ, mode >> 6U) + group +
         acl_entry(ACL_OTHER, mode);
}

// The rules are those of acl(5).
class AclTest : public testing::Test {
 protected:
  void set_default(const std::string& acl) {
    pb::Xattr& xattr = *parent_.add_entries();
    xattr.set_name(std::string(kDefaultAcl));
    xattr.set_value(acl);
  }
  mode_t create(mode_t mode) { return inherit_acls(parent_, mode, 077, child_); }
  std::string childs(std::string_view name) const {
    const std::string* value = find_xattr(child_, name);
    return value != nullptr ? *value : "none";
  }

  pb::Xattrs parent_;
  pb::Xattrs child_;
};

TEST_F(AclTest, WithoutADefaultTheUmaskApplies) {
  EXPECT_EQ(create(S_IFREG | 0666), S_IFREG | 0600U);
  EXPECT_EQ(child_.entries_size(), 0);
}

TEST_F(AclTest, AFileInheritsWithinItsModeAndIgnoresTheUmask) {
  set_default(acl_for(0775, true));
  EXPECT_EQ(create(S_IFREG | 0666), S_IFREG | 0664U);
  EXPECT_EQ(childs(kAccessAcl), acl_for(0664, true));
  EXPECT_EQ(childs(kDefaultAcl), "none");
}

TEST_F(AclTest, ADirectoryPassesTheDefaultOnUnchanged) {
  set_default(acl_for(0775, true));
  EXPECT_EQ(create(S_IFDIR | S_ISVTX | 0750), S_IFDIR | S_ISVTX | 0750U);
  EXPECT_EQ(childs(kAccessAcl), acl_for(0750, true));
  EXPECT_EQ(childs(kDefaultAcl), acl_for(0775, true));
}

TEST_F(AclTest, APlainDefaultOnlySetsTheModeAndASymlinkInheritsNothing) {
  set_default(acl_for(0750, false));
  EXPECT_EQ(create(S_IFREG | 0666), S_IFREG | 0640U);
  EXPECT_EQ(create(S_IFLNK | 0777), S_IFLNK | 0777U);
  EXPECT_EQ(child_.entries_size(), 0);
}

// A listener on loopback that echoes, and a bare ZeroMQ client for it.
class CurveNetworkTest : public testing::Test {
 protected:
  void use_curve(const JobKey& own) {
    client_.set(zmq::sockopt::curve_serverkey, key_.public_key);
    client_.set(zmq::sockopt::curve_publickey, own.public_key);
    client_.set(zmq::sockopt::curve_secretkey, own.secret_key);
  }

  // Sends a message, and returns the event that ends the handshake.
  int knock() {
    zmq_socket_monitor(client_.handle(), "inproc://events",
                       ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                           ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                           ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL);
    zmq::socket_t events(context_, zmq::socket_type::pair);
    events.connect("inproc://events");
    client_.set(zmq::sockopt::linger, 0);
    client_.connect(listener_->endpoint());
    client_.send(zmq::str_buffer("knock"), zmq::send_flags::dontwait);
    const zmq::message_t event = receive(events);
    zmq_socket_monitor(client_.handle(), nullptr, 0);
    return *event.data<uint16_t>();
  }

  zmq::message_t receive(zmq::socket_t& socket) {
    zmq::message_t message;
    loop_.watch(socket.get(zmq::sockopt::fd), [] {});
    loop_.run_until([&] { return socket.recv(message, zmq::recv_flags::dontwait).has_value(); });
    loop_.unwatch(socket.get(zmq::sockopt::fd));
    return message;
  }

  void expect_only_members_are_served() {
    bool answered = false;
    const auto member = network_->connect(listener_->endpoint(), [&](Bytes) { answered = true; });
    member->send("member");
    loop_.run_until([&] { return answered; });
    EXPECT_EQ(heard_, std::vector<std::string>{"member"});
    EXPECT_EQ(client_.get(zmq::sockopt::events) & ZMQ_POLLIN, 0);
  }

  JobKey key_ = JobKey::generate();
  EventLoop loop_;
  std::vector<std::string> heard_;
  std::unique_ptr<Network> network_ = make_curve_network(loop_, key_);
  std::unique_ptr<Listener> listener_ =
      network_->listen("tcp://127.0.0.1:*", [this](const std::string& route, Bytes message) {
        listener_->send(route, heard_.emplace_back(as_text(message)));
      });
  zmq::context_t context_;
  zmq::socket_t client_{context_, zmq::socket_type::dealer};
};

TEST_F(CurveNetworkTest, AClientWithTheJobsKeyIsServed) {
  use_curve(key_);
  ASSERT_EQ(knock(), ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
  EXPECT_EQ(receive(client_).to_string(), "knock");
}

// CURVE by itself would admit it. Only the ZAP handler keeps it out.
TEST_F(CurveNetworkTest, AnOversizedMessageEndsItsConnectionAndNoOther) {
  use_curve(key_);
  zmq_socket_monitor(client_.handle(), "inproc://ended", ZMQ_EVENT_DISCONNECTED);
  zmq::socket_t events(context_, zmq::socket_type::pair);
  events.connect("inproc://ended");
  client_.set(zmq::sockopt::linger, 0);
  client_.connect(listener_->endpoint());
  client_.send(zmq::message_t(std::string(kMaxRequestSize.bytes + 1, 'x')), zmq::send_flags::none);
  receive(events);
  zmq_socket_monitor(client_.handle(), nullptr, 0);
  expect_only_members_are_served();
}

TEST_F(CurveNetworkTest, AClientThatKnowsOnlyThePublicKeyGetsNothing) {
  use_curve(JobKey::generate());
  EXPECT_EQ(knock(), ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
  expect_only_members_are_served();
}

TEST_F(CurveNetworkTest, APlainClientGetsNothing) {
  EXPECT_NE(knock(), ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
  expect_only_members_are_served();
}

}  // namespace
}  // namespace warren
