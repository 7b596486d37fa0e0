// Package indextest holds the tests that every implementation of index.Index must pass.
package indextest

import (
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Suite describes the implementation to test.
type Suite struct {
	// New returns an empty index, whose Replace takes effect before it returns.
	New func(t *testing.T) index.Index
	// Shared is set for an index in another program. A query need not see each source
	// whole, scores may differ a little from BM25's, and the long tests take fewer steps.
	Shared bool
}

// Run runs each test as a subtest.
func (s Suite) Run(t *testing.T) {
	t.Run("Filters", s.testFilters)
	t.Run("Facets", s.testFacets)
	t.Run("CountsAgreeWithLists", s.testCountsAgreeWithLists)
	t.Run("ACancelledQueryFails", s.testACancelledQueryFails)
	t.Run("AgreesWithANaiveIndex", s.testAgreesWithANaiveIndex)
	t.Run("EachFieldIsSearched", s.testEachFieldIsSearched)
	t.Run("ScoreSaysHowMuchIsCovered", s.testScoreSaysHowMuchIsCovered)
	t.Run("RepeatingAKeywordDoesNotWin", s.testRepeatingAKeywordDoesNotWin)
	t.Run("AHugeEntryLeavesOtherScoresAlone", s.testAHugeEntryLeavesOtherScoresAlone)
	t.Run("RequestsFindOtherSpellings", s.testRequestsFindOtherSpellings)
	t.Run("WordsAsPeopleTypeThem", s.testWordsAsPeopleTypeThem)
	t.Run("ToolsHaveTheSameWords", s.testToolsHaveTheSameWords)
	t.Run("CaseNeverMatters", s.testCaseNeverMatters)
	t.Run("SmallWordsDoNotDecide", s.testSmallWordsDoNotDecide)
	t.Run("ATextCountsOnce", s.testATextCountsOnce)
	t.Run("LatestVersionThatPasses", s.testLatestVersionThatPasses)
	t.Run("ThePublishersOwnCopyWins", s.testThePublishersOwnCopyWins)
	t.Run("Orders", s.testOrders)
	t.Run("APageOfNoEntriesStillCounts", s.testAPageOfNoEntriesStillCounts)
	t.Run("APageEndsAtMaxBytes", s.testAPageEndsAtMaxBytes)
	t.Run("Skip", s.testSkip)
	t.Run("PagesHoldWhileOtherSourcesChange", s.testPagesHoldWhileOtherSourcesChange)
	t.Run("AnyTextIsOnlyData", s.testAnyTextIsOnlyData)
	t.Run("TheLargestQuery", s.testTheLargestQuery)
	t.Run("AHugeValue", s.testAHugeValue)
	t.Run("ARichEntryIsIndexedWhole", s.testARichEntryIsIndexedWhole)
	t.Run("OnlyTheStartOfACostlyEntryIsIndexed", s.testOnlyTheStartOfACostlyEntryIsIndexed)
	t.Run("AWordGrowsCommonAndRare", s.testAWordGrowsCommonAndRare)
	t.Run("AnyCursorIsTaken", s.testAnyCursorIsTaken)
	t.Run("MoreThanTenThousand", s.testMoreThanTenThousand)
	t.Run("SourcesWriteOneIdentifierAtOnce", s.testSourcesWriteOneIdentifierAtOnce)
	t.Run("AnEntryIsFoundByItsTools", s.testAnEntryIsFoundByItsTools)
	t.Run("ToolsChangeWithTheirEntry", s.testToolsChangeWithTheirEntry)
	t.Run("ManyToolsGiveNoBonus", s.testManyToolsGiveNoBonus)
	t.Run("AnExactNameComesFirst", s.testAnExactNameComesFirst)
	t.Run("AnEntryThatIsDownComesLast", s.testAnEntryThatIsDownComesLast)
	t.Run("StateInFiltersAndFacets", s.testStateInFiltersAndFacets)
	t.Run("PrecedenceAtLikeRelevance", s.testPrecedenceAtLikeRelevance)
	t.Run("ASubmitterTakesThreeOfTheFirstTenPlaces", s.testASubmitterTakesThreeOfTheFirstTenPlaces)
	t.Run("CopiesDoNotWin", s.testCopiesDoNotWin)
	if !s.Shared {
		t.Run("QueriesSeeEachSourceWhole", s.testQueriesSeeEachSourceWhole)
	}
}
