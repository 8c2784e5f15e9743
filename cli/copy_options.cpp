// The options of `cp` and `sync`. Those that dcp and dsync have keep their spellings.
#include <absl/strings/ascii.h>

#include "copy_command.h"
#include "options.h"

namespace warren {
namespace {

using Symlinks = CopyOptions::Symlinks;
using Xattrs = CopyOptions::Xattrs;

// mpiFileUtils reads 4MB as 4 MiB.
std::string as_binary_size(std::string text) {
  absl::AsciiStrToLower(&text);
  if (text.ends_with('b') && !text.ends_with("ib")) text.pop_back();
  return text;
}

class CopyParser {
 public:
  CopyParser(CLI::App& parent, Command& chosen, const std::string& name, const std::string& help)
      : app_(*parent.add_subcommand(name, help)) {
    app_.callback([&chosen, given = given_] {
      const size_t paths = given->paths.size();
      if (given->options.mirror ? paths != 2 : paths < 2) {
        throw CLI::ValidationError(given->options.mirror ? "give one source and one destination"
                                                         : "give a source and a destination");
      }
      chosen = [given] { return copy_command(*given); };
    });
  }

  void add_cp() {
    add_paths("SOURCE... DEST; a SOURCE that ends in a slash stands for its contents");
    app_.add_flag("-p,--preserve", options_.preserve,
                  "Keep owners and times, and exactly the ACLs");
    app_.add_flag("-H,--hard-links", options_.hard_links, "Keep hard links");
    app_.add_flag_callback(
        "-a,--archive", [&options = options_] { options.preserve = options.hard_links = true; },
        "Both -p and -H");
    add_path(app_, "-i,--input", options_.input_list,
             "Copy only what this list from dfind or dwalk names", "FILE");
    app_.add_option("-U,--uid", given_->uid, "Copy as this user")->type_name("UID");
    app_.add_option("-G,--gid", given_->gid, "Copy as this group")->type_name("GID");
    add_shared("-b,--bufsize", "-k,--chunksize", "--batch-files");
    app_.add_flag("--synchronous", options_.direct)->group("");
    add_ignored("-g,--grouplock");
  }

  void add_sync() {
    options_.mirror = options_.preserve = options_.hard_links = true;
    add_paths("SOURCE DEST");
    app_.add_flag("-D,--delete", options_.delete_extras, "Delete what the source does not have");
    app_.add_flag("-c,--contents", options_.compare_contents,
                  "Compare bytes, rather than size and time");
    add_path(app_, "--link-dest", options_.link_dest, "Link to the files here that are unchanged");
    add_shared("--bufsize", "--chunksize", "-b,--batch-files");
  }

 private:
  void add_paths(const std::string& help) {
    // An option that takes any number of words would read the name [a,b] as a list of two.
    const auto set = [&paths = given_->paths](const CLI::results_t& words) {
      paths.assign(words.begin(), words.end());
      return true;
    };
    app_.add_option("PATH", set, help)
        ->expected(CLI::detail::expected_max_vector_size, CLI::detail::expected_max_vector_size)
        ->allow_extra_args(false)
        ->take_all()
        ->option_text("...");
  }

  CLI::Option* add_positive_size(const std::string& name, Size& size, const std::string& help) {
    const auto set = [name, &size](Size given) {
      if (given == Size{}) throw CLI::ValidationError(name, "must be above zero");
      size = given;
    };
    add_size(app_, name, set, help);
    return app_.get_options().back();
  }

  void add_ignored(const std::string& name) { app_.add_option(name)->expected(1)->group(""); }

  void add_shared(const std::string& buffer, const std::string& chunk, const std::string& batch) {
    const std::map<std::string, Xattrs> choices{{"none", Xattrs::none},
                                                {"non-lustre", Xattrs::non_lustre},
                                                {"libattr", Xattrs::libattr},
                                                {"all", Xattrs::all}};
    add_choice(
        app_, "-X,--xattrs", {"all", "libattr", "non-lustre", "none"},
        [&options = options_, choices](const std::string& word) {
          options.xattrs = choices.at(word);
        },
        "Which xattrs to copy [non-lustre]");
    app_.add_flag_callback(
        "--no-acls", [&options = options_] { options.acls = false; }, "Leave ACLs out");
    CLI::Option* follow = app_.add_flag_callback(
        "-L,--dereference", [&options = options_] { options.symlinks = Symlinks::follow; },
        "Copy what symlinks point to");
    app_.add_flag_callback(
            "-P,--no-dereference",
            [&options = options_] { options.symlinks = Symlinks::keep_even_if_named; },
            "Copy every symlink as a symlink")
        ->excludes(follow);
    app_.add_flag("-S,--sparse", options_.sparse, "Make holes of zeros too");
    app_.add_flag("--verify", options_.verify,
                  "Read each copy back from storage before it gets its name");
    app_.add_flag("--dryrun,--dry-run", options_.dry_run, "Only list what would change");
    app_.add_flag("-s,--direct", options_.direct, "Bypass the page cache for every file");
    app_.add_flag("--open-noatime", options_.no_atime, "Leave the sources' access times alone");
    add_positive_size(buffer, options_.buffer_size, "Of one read or write of a large file [1M]")
        ->transform(as_binary_size);
    add_positive_size(chunk, options_.chunk_size, "Larger files are shared out in such pieces [4M]")
        ->transform(as_binary_size);
    add_positive_size("--rate", options_.rate,
                      "The most that each task copies in a second [unlimited]");
    app_.add_option(batch, "Has no effect: there are no batches")
        ->expected(1)
        ->type_name("N")
        ->check(CLI::NonNegativeNumber.description(""));
    app_.add_flag("--alone", given_->alone,
                  "Do not share the copy with the launcher's other tasks");
    app_.add_option("--listen", given_->listen,
                    "Where the other tasks connect to the first [any port]")
        ->type_name("tcp://HOST:PORT");
    app_.add_option("--progress", given_->progress_seconds,
                    "Seconds between reports, 0 for none [a bar, or 10]")
        ->type_name("N");
    app_.add_flag("--json", given_->json, "Print the summary as one JSON object");
    app_.add_flag("-v,--verbose", given_->verbose, "List each change");
    app_.add_flag("-q,--quiet", given_->quiet, "Print only problems");
    add_ignored("-d,--debug");
  }

  CLI::App& app_;
  std::shared_ptr<CopyArguments> given_ = std::make_shared<CopyArguments>();
  CopyOptions& options_ = given_->options;
};

}  // namespace

void add_copy_commands(CLI::App& app, Command& chosen) {
  CopyParser(app, chosen, "cp", "Copy files and trees in parallel, as dcp does").add_cp();
  CopyParser(app, chosen, "sync", "Make one tree mirror another, as dsync does").add_sync();
}

}  // namespace warren
