<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="8"
	failures="3"
	disabled="1"
	skipped="2"
	hostname=""
	time="0"
	timestamp="2026-12-31T08:53:46"
	>
	<testcase name="passes" classname="passes" time="0.00196326" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="fails" classname="fails" time="0.00171426" status="fail">
		<failure message=""/>
		<system-out>error: wrong sum
</system-out>
	</testcase>
	<testcase name="crashes" classname="crashes" time="0.00166449" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="hangs" classname="hangs" time="0.102846" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="skips" classname="skips" time="0.00296408" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="disabled" classname="disabled" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="unbuilt" classname="unbuilt" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: absent</system-out>
	</testcase>
	<testcase name="flaky" classname="flaky" time="0.00271369" status="run">
		<system-out></system-out>
	</testcase>
</testsuite>
