#include "warren/shortcut.h"

#include <gtest/gtest.h>

#include "warren/event_loop.h"
#include "warren/job_key.h"

namespace warren {
namespace {

// An echoing listener, and members that connect to it.
class ShortcutTest : public testing::Test {
 protected:
  struct Member {
    std::unique_ptr<Network> network;
    std::unique_ptr<Connection> connection;
    std::vector<std::string> echoes;
  };

  std::unique_ptr<Member> join(const JobKey& key, const std::string& job = "job") {
    auto member = std::make_unique<Member>();
    member->network =
        with_shortcut(make_curve_network(loop_, key), loop_, key, job, listener_->endpoint());
    member->connection = member->network->connect(
        listener_->endpoint(),
        [&echoes = member->echoes](Bytes message) { echoes.emplace_back(as_text(message)); });
    return member;
  }

  // Returns whether the last of a few messages took the shortcut.
  bool takes_shortcut(Member& member) {
    for (int i = 0; i < 3; ++i) {
      member.echoes.clear();
      member.connection->send("hello");
      loop_.run_until([&] { return !member.echoes.empty(); });
    }
    return route_ == "shortcut";
  }

  JobKey key_ = JobKey::generate();
  EventLoop loop_;
  std::string route_;
  std::string sender_;
  std::unique_ptr<Network> network_ =
      with_shortcut(make_curve_network(loop_, key_), loop_, key_, "job", "tcp://127.0.0.1:*");
  std::unique_ptr<Listener> listener_ =
      network_->listen("tcp://127.0.0.1:*", [this](const std::string& route, Bytes message) {
        route_ = route;
        sender_ = listener_->sender();
        listener_->send(route, std::string(as_text(message)));
      });
};

TEST_F(ShortcutTest, MessagesOfAnySizeArriveWholeAndInOrder) {
  const auto member = join(key_);
  ASSERT_TRUE(takes_shortcut(*member));
  EXPECT_EQ(sender_, "127.0.0.1");
  member->echoes.clear();
  std::vector<std::string> messages;
  for (const size_t size : {0, 1, 32'767, 32'768, 32'769, 5'000'000, 2}) {
    member->connection->send(messages.emplace_back(size, static_cast<char>(size)));
  }
  loop_.run_until([&] { return member->echoes.size() == messages.size(); });
  EXPECT_TRUE(member->echoes == messages);
}

TEST_F(ShortcutTest, ASecondNodeGoesThroughTheNetworkAndASuccessorDoesNot) {
  auto first = join(key_);
  ASSERT_TRUE(takes_shortcut(*first));
  const auto second = join(key_);
  EXPECT_FALSE(takes_shortcut(*second));
  first.reset();
  EXPECT_FALSE(takes_shortcut(*second));
  EXPECT_TRUE(takes_shortcut(*join(key_)));
}

// Its own coordinator may have the same key and port, on another host.
TEST_F(ShortcutTest, ANodeOfAnotherJobDoesNotFindIt) {
  EXPECT_FALSE(takes_shortcut(*join(key_, "another")));
}

// The socket's name follows from the public key, which is no secret.
TEST_F(ShortcutTest, ThePublicKeyAloneOpensNothing) {
  const auto stranger = join({key_.public_key, JobKey::generate().secret_key});
  const auto knock = [&] {
    stranger->connection->send("let me in");
    loop_.after(1ms, [] {});
    return stranger->connection->key_rejected();
  };
  loop_.run_until(knock);
  EXPECT_EQ(route_, "");
  EXPECT_TRUE(stranger->echoes.empty());
}

}  // namespace
}  // namespace warren
