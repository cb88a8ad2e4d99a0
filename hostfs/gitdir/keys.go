package gitdir

import (
	"strings"
	"sync"
)

// keySet holds names by their section. "section.*" stands for any subsection,
// and the name "*" for any name. It is built on first use, not at every start.
type keySet func() map[string]bool

func newKeySet(names map[string]string) keySet {
	return sync.OnceValue(func() map[string]bool {
		set := map[string]bool{}
		for section, list := range names {
			for name := range strings.FieldsSeq(strings.ToLower(list)) {
				set[strings.ToLower(section)+" "+name] = true
			}
		}
		return set
	})
}

func (keys keySet) has(s Setting) bool {
	set := keys()
	section := s.Section
	if s.hasSubsection() {
		section += ".*"
	}
	return set[section+" "+s.Name] || set[section+" *"]
}

// dataKeys are harmless whatever their value. They come from git-config(1), and
// from the tools that keep their own data there.
var dataKeys = newKeySet(map[string]string{
	"add":                 "ignoreErrors ignore-errors",
	"add.*":               "useBuiltin",
	"advice":              "*",
	"am":                  "keepcr messageId threeWay",
	"apply":               "ignoreWhitespace whitespace",
	"attr":                "tree",
	"author":              "name email",
	"bitmapPseudoMerge.*": "decay maxMerges pattern sampleRate stableSize stableThreshold threshold",
	"blame":               "blankBoundary coloring date markIgnoredLines markUnblamableLines showEmail showRoot",
	"branch":              "autoSetupMerge autoSetupRebase sort",
	"branch.*": `deleteMerged description merge rebase gh-merge-base github-pr-base-branch github-pr-owner-number
		gk-last-accessed gk-last-modified gk-merge-base gk-merge-target vscode-merge-base`,
	"checkout":    "guess thresholdForParallelism workers",
	"clean":       "requireForce",
	"clone":       "filterSubmodules rejectShallow",
	"color":       "*",
	"color.*":     "*",
	"column":      "branch clean status tag ui",
	"commit":      "cleanup gpgSign status verbose",
	"commitGraph": "changedPaths changedPathsVersion generationVersion maxNewFilters readChangedPaths",
	"committer":   "name email",
	"core": `abbrev autocrlf bare bigFileThreshold checkRoundtripEncoding checkStat commitGraph compression configLockTimeout
		createObject deltaBaseCacheLimit disambiguate eol fileMode filesRefLockTimeout fsmonitorHookVersion fsync fsyncMethod
		fsyncObjectFiles hideDotFiles ignoreCase ignoreStat lockfilePid logAllRefUpdates longPaths looseCompression maxTreeDepth
		multiPackIndex notesRef packedGitLimit packedGitWindowSize packedRefsTimeout precomposeUnicode preferSymlinkRefs
		preloadIndex quotePath repositoryFormatVersion safecrlf sharedRepository sparseCheckout sparseCheckoutCone splitIndex
		symlinks trustctime untrackedCache useReplaceRefs warnAmbiguousRefs whitespace`,
	"credential":      "interactive useHttpPath username",
	"credential.*":    "interactive useHttpPath username",
	"credentialCache": "ignoreSIGHUP",
	"credentialStore": "lockTimeoutMS",
	"diff": `algorithm autoRefreshIndex colorMoved colorMovedWS context dirstat dstPrefix ignoreSubmodules indentHeuristic
		interHunkContext mnemonicPrefix noPrefix relative renameLimit renames srcPrefix statGraphWidth statNameWidth submodule
		suppressBlankEmpty suppress-blank-empty trustExitCode wordRegex wsErrorHighlight`,
	"diff.*":     "algorithm binary cachetextconv funcname trustExitCode wordRegex xfuncname",
	"difftool":   "guiDefault prompt trustExitCode",
	"extensions": "compatObjectFormat noop noop-v1 objectFormat preciousObjects relativeWorktrees submodulePathConfig worktreeConfig",
	"fastimport": "unpackLimit",
	"feature":    "experimental manyFiles",
	"fetch": `all bundleCreationToken followRemoteHEAD negotiationAlgorithm output parallel prune pruneTags recurseSubmodules
		showForcedUpdates unpackLimit writeCommitGraph`,
	"filter.*": "required",
	"format": `attach cc commitListFormat coverFromDescription coverLetter encodeEmailHeaders filenameMaxLength forceInBodyFrom from
		headers mboxrd noprefix notes numbered pretty signOff signature subjectPrefix thread to useAutoBase`,
	"gc": `aggressiveDepth aggressiveWindow auto autoDetach autoPackLimit bigPackThreshold cruftPacks logExpiry maxCruftSize packRefs
		pruneExpire reflogExpire reflogExpireUnreachable repackFilter rerereResolved rerereUnresolved worktreePruneExpire writeCommitGraph`,
	"gc.*":   "reflogExpire reflogExpireUnreachable",
	"gitcvs": "allBinary commitMsgAnnotation usecrlfattr",
	"gitweb": "avatar blame category description grep highlight owner patches pickaxe showSizes snapshot",
	"grep":   "column extendedRegexp fallbackToNoIndex fullName lineNumber patternType threads",
	"gui": `GCWarning blamehistoryctx commitMsgWidth copyBlameThreshold diffContext displayUntracked encoding fastCopyBlame
		matchTrackingBranch newBranchTemplate pruneDuringFetch trustmtime`,
	"help":        "autoCorrect format",
	"http":        httpTuning,
	"http.*":      httpTuning,
	"i18n":        "commitEncoding logOutputEncoding",
	"imap":        "folder preformattedHTML",
	"index":       "recordEndOfIndexEntries recordOffsetTable skipHash sparse threads version",
	"init":        "defaultBranch defaultObjectFormat defaultRefFormat defaultSubmodulePathConfig",
	"interactive": "singleKey",
	"lfs": `activityTimeout allowIncompletePush basicTransfersOnly batch concurrentTransfers dialTimeout fetchExclude fetchInclude
		fetchRecentAlways fetchRecentCommitsDays fetchRecentRefsDays fetchRecentRemoteRefs forceProgress keepAlive locksVerify
		pruneOffsetDays pruneVerifyRemoteAlways repositoryFormatVersion setLockableReadOnly skipDownloadErrors tlsTimeout`,
	"lfs.*": "access contentType locksVerify maxRetries maxRetryDelay",
	"log": `abbrevCommit date decorate diffMerges excludeDecoration follow graphColors graphIndent initialDecorationSet mailmap
		showRoot showSignature`,
	"lsrefs":        "unborn",
	"mailinfo":      "quotedCr scissors",
	"mailmap":       "blob",
	"maintenance":   "auto autoDetach strategy",
	"maintenance.*": "auto batchSize enabled schedule splitFactor",
	"merge": `autoStash branchdesc conflictStyle defaultToUpstream directoryRenames ff log renameLimit renames renormalize stat
		summary suppressDest verbosity`,
	"merge.*":     "name recursive",
	"mergetool":   "guiDefault hideResolved keepBackup keepTemporaries prompt writeToTemp",
	"mergetool.*": "hasOutput hideResolved trustExitCode useAutoMerge",
	"notes":       "displayRef mergeStrategy rewriteMode rewriteRef",
	"notes.*":     "amend mergeStrategy rebase",
	"pack": `allowPackReuse compression deltaCacheLimit deltaCacheSize depth indexVersion island islandCore packSizeLimit
		preferBitmapTips readReverseIndex threads useBitmapBoundaryTraversal useBitmaps usePathWalk useSparse window windowMemory
		writeBitmapHashCache writeBitmapLookupTable writeBitmaps writeReverseIndex`,
	"pretty":   "*",
	"promisor": "advertise quiet sendFields",
	"protocol": "version",
	"pull":     "autoStash ff rebase",
	"push":     "autoSetupRemote default followTags gpgSign negotiate pushOption recurseSubmodules useBitmaps useForceIfIncludes",
	"rebase": `abbreviateCommands autoSquash autoStash backend forkPoint maxLabelLength missingCommitsCheck rebaseMerges
		rescheduleFailedExec stat updateRefs`,
	"receive": `advertiseAtomic advertisePushOptions autogc denyCurrentBranch denyDeleteCurrent denyDeletes denyNonFastForwards
		hideRefs keepAlive maxInputSize shallowUpdate unpackLimit updateServerInfo`,
	"reftable": "blockSize geometricFactor indexObjects lockTimeout restartInterval",
	"remote.*": `advertisedAs fetch followRemoteHEAD mirror negotiationInclude negotiationRestrict partialCloneFilter promisor prune
		pruneTags push serverOption skipDefaultUpdate skipFetchAll tagOpt gh-resolved glab-resolved`,
	"repack": `cruftDepth cruftThreads cruftWindow cruftWindowMemory midxMustContainCruft midxNewLayerThreshold midxSplitFactor
		packKeptObjects updateServerInfo useDeltaBaseOffset useDeltaIslands writeBitmaps`,
	"replay": "refAction",
	"rerere": "autoUpdate enabled",
	"revert": "reference",
	"sendemail": `annotate bcc cc chainReplyTo confirm from multiEdit signedOffByCc suppressCc suppressFrom thread to
		transferEncoding xmailer`,
	"sparse":     "expectFilesOutsideOfPatterns",
	"splitIndex": "maxPercentChange sharedIndexExpire",
	"stash":      "index showIncludeUntracked showPatch showStat",
	"status": `aheadBehind branch compareBranches displayCommentPrefix relativePaths renameLimit renames short showStash
		showUntrackedFiles submoduleSummary`,
	"submodule":          "active alternateErrorStrategy fetchJobs propagateBranches recurse",
	"submodule.*":        "active fetchRecurseSubmodules ignore shallow",
	"tag":                "forceSignAnnotated gpgSign sort",
	"tar":                "umask",
	"trailer":            "ifExists ifMissing separators where",
	"trailer.*":          "ifExists ifMissing key where",
	"transfer":           "advertiseObjectInfo advertiseSID hideRefs unpackLimit",
	"uploadpack":         "allowAnySHA1InWant allowFilter allowReachableSHA1InWant allowRefInWant allowTipSHA1InWant hideRefs keepAlive",
	"uploadpackfilter":   "allow",
	"uploadpackfilter.*": "allow maxDepth",
	"user":               "name email useConfigOnly",
	"versionsort":        "prereleaseSuffix suffix",
	"worktree":           "guessRemote useRelativePaths",
})

const httpTuning = `keepAliveCount keepAliveIdle keepAliveInterval lowSpeedLimit lowSpeedTime maxRequests maxRetries maxRetryTime
	minSessions noEPSV postBuffer retryAfter userAgent version`
