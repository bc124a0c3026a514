<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="1" errors="1" time="0.747999">
	<testsuite tests="1" failures="1" time="0.007000" name="example.org/app/c" timestamp="2026-12-31T08:53:53Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.org/app/c" name="TestPanics" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestPanics&#xA;--- FAIL: TestPanics (0.00s)&#xA;panic: lost [recovered]&#xA;&#x9;panic: lost&#xA;&#xA;goroutine 18 [running]:&#xA;testing.tRunner.func1.2({0x5031a0, 0x551818})&#xA;&#x9;/usr/lib/go-1.19/src/testing/testing.go:1396 +0x24e&#xA;testing.tRunner.func1()&#xA;&#x9;/usr/lib/go-1.19/src/testing/testing.go:1399 +0x39f&#xA;panic({0x5031a0, 0x551818})&#xA;&#x9;/usr/lib/go-1.19/src/runtime/panic.go:884 +0x212&#xA;example.org/app/c.TestPanics(0x0?)&#xA;&#x9;/app/c/c_test.go:3 +0x27&#xA;testing.tRunner(0xc000096680, 0x52f2f8)&#xA;&#x9;/usr/lib/go-1.19/src/testing/testing.go:1446 +0x10b&#xA;created by testing.(*T).Run&#xA;&#x9;/usr/lib/go-1.19/src/testing/testing.go:1493 +0x35f&#xA;</failure>
		</testcase>
	</testsuite>
</testsuites>