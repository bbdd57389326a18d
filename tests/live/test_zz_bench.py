from tests.live.test_ehr import listener,block,referral,answers,LABEL,socket,time
from concurrent.futures import ThreadPoolExecutor
def test_rate(listener):
    def go(k):
        with socket.create_connection(("127.0.0.1",listener[1])) as c:
            for i in range(n):
                c.sendall(block(referral(k*1000+i,LABEL))); assert answers(c)[0][0]=="AA"
    for w,n in((1,300),(8,60)):
        t=time.time(); list(ThreadPoolExecutor(w).map(go,range(w))); print("RATE",w,w*n/(time.time()-t))
